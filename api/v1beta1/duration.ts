const UNIT_SECONDS: Record<string, number> = { ns: 1e-9, us: 1e-6, µs: 1e-6, μs: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600 };
const TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h)/gy;
const MAX_INT32 = 2 ** 31 - 1;

/** Seconds in a duration of Go's syntax, such as 1m30s. */
export function parseDuration(duration: string): number | undefined {
  const unsigned = duration.replace(/^[+-]/, "");
  if (unsigned === "0") return 0;
  const terms = [...unsigned.matchAll(TERM)];
  if (terms.length === 0 || terms.map(([term]) => term).join("") !== unsigned) return undefined;
  const seconds = terms.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNIT_SECONDS[unit] ?? 0), 0);
  return duration.startsWith("-") ? -seconds : seconds;
}

/** The nearest value that v1beta2 can hold. Conversion may not fail, so nonsense becomes 0. */
export function wholeSeconds(duration: string): number {
  return Math.min(MAX_INT32, Math.max(0, Math.round(parseDuration(duration) ?? 0)));
}

/** CAPH's templates say 180s and its default says 30m. Those two then convert without an annotation. */
export function formatDuration(seconds: number): string {
  return seconds === 1800 ? "30m" : `${seconds}s`;
}
