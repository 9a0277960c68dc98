/** A failed request to a Kubernetes API server. */
export class KubeError extends Error {
  override readonly name = "KubeError";
  /** The HTTP status, or 0 when there was no usable reply. */
  readonly status: number;
  /** The server's reason, such as `NotFound`. With status 0: `Timeout`, `Fenced`, `TooLarge`, `Malformed`, `InvalidName` or `ConnectionFailed`. */
  readonly reason: string;

  constructor(status: number, reason: string, message: string) {
    super(message);
    this.status = status;
    this.reason = reason;
  }
}

const longestMessage = 1024;

/** Reads a `Status` object. Anything else gives only the HTTP status, so that no foreign body reaches a log. */
export function statusError(request: string, status: number, body: unknown): KubeError {
  const { reason, message } = (body ?? {}) as { reason?: unknown; message?: unknown };
  return new KubeError(
    status,
    typeof reason === "string" ? reason.slice(0, 64) : "Unknown",
    `${request}: ${typeof message === "string" ? message.slice(0, longestMessage) : `HTTP ${status}`}`,
  );
}

export function hasStatus(error: unknown, status: number): error is KubeError {
  return error instanceof KubeError && error.status === status;
}

export function isNotFound(error: unknown): boolean {
  return hasStatus(error, 404);
}

/** A stale resource version, a failed precondition, or a name that is taken. */
export function isConflict(error: unknown): boolean {
  return hasStatus(error, 409);
}

export function isAlreadyExists(error: unknown): boolean {
  return hasStatus(error, 409) && error.reason === "AlreadyExists";
}
