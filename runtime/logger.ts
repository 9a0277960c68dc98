import { type DestinationStream, destination, type Logger, pino, stdTimeFunctions } from "pino";

export type { Logger };
export const logLevels = ["trace", "debug", "info", "warn", "error"] as const;
export type LogLevel = (typeof logLevels)[number];

export interface LoggerOptions {
  level?: LogLevel | "silent";
  /** A file descriptor or a stream. Default: standard error. */
  output?: number | DestinationStream;
}

/** Logs JSON lines. Pass an error as `err` or `error`: both keep only what `serializeError` allows. */
export function createLogger({ level = "info", output = 2 }: LoggerOptions = {}): Logger {
  return pino(
    {
      level,
      base: null,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      serializers: { err: serializeError, error: serializeError },
    },
    typeof output === "number" ? destination({ dest: output, sync: true }) : output,
  );
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** True for the errors that a bug throws, as against a failure of something outside. */
export function isDefect(error: unknown): boolean {
  return [TypeError, RangeError, ReferenceError].some((type) => error instanceof type);
}

/** Copies named fields only, because an error may carry a request's body or headers. */
function serializeError(error: unknown, depth = 0): Record<string, unknown> {
  if (!(error instanceof Error)) return { message: String(error) };
  const fields: Record<string, unknown> = { type: error.name, message: error.message };
  for (const name of ["code", "status", "reason", "correlationID"]) {
    const value: unknown = Reflect.get(error, name);
    if (typeof value === "string" || typeof value === "number") fields[name] = value;
  }
  if (isDefect(error)) fields.stack = error.stack;
  // A parser quotes its input, which may be a Secret.
  if (error instanceof SyntaxError) fields.message = "malformed input";
  if (error.cause !== undefined && depth < 4) fields.cause = serializeError(error.cause, depth + 1);
  return fields;
}
