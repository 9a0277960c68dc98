import type { Clock } from "../lib/clock.ts";
import { HetznerError } from "./errors.ts";

/** A share of a project's budget, for work that someone untrusted can cause. */
export class Allowance {
  readonly #clock: Clock;
  readonly #burst: number;
  readonly #refillMs: number;
  #fullAtMs = 0;

  constructor(clock: Clock, { burst, perHour }: { burst: number; perHour: number }) {
    this.#clock = clock;
    this.#burst = burst;
    this.#refillMs = 3_600_000 / perHour;
  }

  /** How long until the next request may leave. */
  get waitMs(): number {
    return Math.max(0, this.#fullAtMs - this.#clock.now() - (this.#burst - 1) * this.#refillMs);
  }

  /** Throws when nothing is left, unless the request may be made on credit, as the later pages of a list are. */
  spend(onCredit = false): void {
    const { waitMs } = this;
    if (waitMs > 0 && !onCredit) {
      const message = "This cluster has spent its share of the Hetzner project's request budget. Waiting for a turn.";
      throw new HetznerError("budget_exhausted", message, { retryAfterMs: waitMs });
    }
    this.#fullAtMs = Math.max(this.#fullAtMs, this.#clock.now()) + this.#refillMs;
  }
}
