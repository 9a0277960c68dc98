import { isRecord } from "../lib/json.ts";

interface Particulars {
  /** The HTTP status, when Hetzner answered. */
  status?: number;
  /** The request may have taken effect although it failed. */
  unclear?: boolean;
  /** Repeating the request sooner is pointless. */
  retryAfterMs?: number;
  /** For Hetzner's support. It differs every time, so it belongs in logs and never in conditions. */
  correlationID?: string | undefined;
  cause?: unknown;
}

/**
 * `code` is Hetzner's error code, or one of ours:
 * `connection_lost`, `malformed_reply`, `unreadable_reply`, `api_unreachable` and `budget_exhausted` from the client;
 * `name_taken` and `not_listed_yet` from a create; `action_failed` and `action_pending` from an action.
 */
export class HetznerError extends Error {
  override readonly name = "HetznerError";
  readonly code: string;
  readonly status: number | undefined;
  readonly unclear: boolean;
  readonly retryAfterMs: number | undefined;
  readonly correlationID: string | undefined;

  constructor(code: string, message: string, particulars: Particulars = {}) {
    super(message, { cause: particulars.cause });
    this.code = code;
    this.status = particulars.status;
    this.unclear = particulars.unclear ?? false;
    this.retryAfterMs = particulars.retryAfterMs;
    this.correlationID = particulars.correlationID;
  }
}

export function hasCode(error: unknown, ...codes: string[]): error is HetznerError {
  return error instanceof HetznerError && codes.includes(error.code);
}

/** Resolves to undefined where the request fails with one of `codes`. */
export async function unless<T>(codes: string[], request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  }
}

const SHORTEST_TOKEN_PREFIX = 8;
const LONGEST_MESSAGE = 500;

/** Hetzner quotes the first half of the token in some messages, so replacing the whole token is not enough. */
export function redact(message: string, token: string): string {
  const prefix = token.slice(0, SHORTEST_TOKEN_PREFIX);
  return message
    .replaceAll(/(token\s*)(['"`]).*?\2/gi, "$1[redacted]")
    .replaceAll(/\S+/g, (word) => (word.includes(prefix) ? "[redacted]" : word))
    .replaceAll(/\p{Cc}+/gu, " ")
    .slice(0, LONGEST_MESSAGE);
}

/** Reads Hetzner's error envelope, which a 502 or 504 can lack. */
export function parseErrorBody(status: number, body: unknown): { code: string; message: string } {
  const error = isRecord(body) && isRecord(body.error) ? body.error : {};
  const code = typeof error.code === "string" && /^\w{1,64}$/.test(error.code) ? error.code : `http_${status}`;
  const details = isRecord(error.details) ? error.details : {};
  const named = [details.fields, details.limits].flat().filter(isRecord).map(describeDetail);
  const message = typeof error.message === "string" ? error.message : "no explanation";
  return { code, message: named.length > 0 ? `${message} (${named.join("; ")})` : message };
}

function describeDetail(detail: Record<string, unknown>): string {
  const name = String(detail.name);
  // An explanation of refused user data could quote it.
  return Array.isArray(detail.messages) && name !== "user_data" ? `${name}: ${detail.messages.join(", ")}` : name;
}
