export interface Ready<Status = unknown> {
  state: "ready";
  status: Status;
}

/** `waiting` passes by itself; `stalled` needs a person to act. */
export interface NotReady<Reason extends string = string> {
  state: "waiting" | "stalled";
  reason: Reason;
  message: string;
  /** When to look again, if no event would tell. */
  retryAfterMs?: number;
}

export function ready(): Ready<undefined>;
export function ready<Status>(status: Status): Ready<Status>;
export function ready(status?: unknown): Ready {
  return { state: "ready", status };
}

export function waiting<Reason extends string>(
  reason: Reason,
  message: string,
  retryAfterMs?: number,
): NotReady<Reason> {
  return { state: "waiting", reason, message, retryAfterMs };
}

export function stalled<Reason extends string>(
  reason: Reason,
  message: string,
  retryAfterMs?: number,
): NotReady<Reason> {
  return { state: "stalled", reason, message, retryAfterMs };
}
