import type { Clock } from "../lib/clock.ts";
import { HetznerError } from "./errors.ts";

export type Trouble = "unauthorized" | "token_readonly" | "api_unreachable";

const FAILURES_TO_OPEN = 4;
const LONGEST_OUTAGE_PAUSE_MS = 30_000;
const BAD_TOKEN_PAUSE_MS = 5 * 60_000;

export const TROUBLE_MESSAGES: Record<Trouble, string> = {
  unauthorized: "Hetzner does not accept the API token. Put a valid token in the Secret.",
  token_readonly: "The API token is read-only. Put a Read & Write token in the Secret.",
  api_unreachable: "The Hetzner API is not answering. Nothing is changed until it does.",
};

/** Stops requests that are bound to fail, and lets one through now and then to find out whether they still are. */
export class Breaker {
  readonly #clock: Clock;
  readonly #probeAtMs = new Map<Trouble, number>();
  #failures = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get trouble(): Trouble | undefined {
    return this.#probeAtMs.keys().next().value;
  }

  /** Throws unless a request should be tried. Returns the troubles that it would probe. */
  check(write: boolean): Trouble[] {
    const nowMs = this.#clock.now();
    const troubles = [...this.#probeAtMs].filter(([trouble]) => write || trouble !== "token_readonly");
    for (const [trouble, probeAtMs] of troubles) {
      if (nowMs < probeAtMs)
        throw new HetznerError(trouble, TROUBLE_MESSAGES[trouble], { retryAfterMs: probeAtMs - nowMs });
    }
    return troubles.map(([trouble]) => trouble);
  }

  /** As `check`, for a request that then leaves. */
  admit(write: boolean): void {
    for (const trouble of this.check(write)) this.#open(trouble);
  }

  record(write: boolean, error: HetznerError | undefined): void {
    if (error?.unclear) {
      this.#failures += 1;
      if (this.#failures >= FAILURES_TO_OPEN) this.#open("api_unreachable");
      return;
    }
    this.#failures = 0;
    this.#probeAtMs.delete("api_unreachable");
    if (error?.code === "unauthorized" || error?.code === "token_readonly") this.#open(error.code);
    else if (error?.code !== "rate_limit_exceeded") {
      this.#probeAtMs.delete("unauthorized");
      if (write) this.#probeAtMs.delete("token_readonly");
    }
  }

  #open(trouble: Trouble): void {
    const outageMs = Math.min(LONGEST_OUTAGE_PAUSE_MS, 2000 * 2 ** (this.#failures - FAILURES_TO_OPEN));
    this.#probeAtMs.set(trouble, this.#clock.now() + (trouble === "api_unreachable" ? outageMs : BAD_TOKEN_PAUSE_MS));
  }
}
