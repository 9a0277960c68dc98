import type { Clock, RateLimit } from "./options.ts";
import type { Budget } from "./types.ts";

/** Keeps a refill of exactly one request from being lost to rounding. */
const tolerance = 1e-9;

/** A project's request budget. */
export class Bucket implements Budget {
  readonly #clock: Clock;
  readonly #rate: RateLimit;
  #level: number;
  #updatedMs: number;
  #foreignPerSecond = 0;

  constructor(clock: Clock, rate: RateLimit) {
    this.#clock = clock;
    this.#rate = rate;
    this.#level = rate.limit;
    this.#updatedMs = clock.now();
  }

  get remaining(): number {
    this.#refill();
    return Math.floor(this.#level + tolerance);
  }

  spend(requests = Infinity): void {
    this.#refill();
    this.#level = Math.max(0, this.#level - requests);
  }

  consume(requestsPerSecond: number): () => void {
    let rate = requestsPerSecond;
    this.#refill();
    this.#foreignPerSecond += rate;
    return () => {
      this.#refill();
      this.#foreignPerSecond -= rate;
      rate = 0;
    };
  }

  admit(refusalCosts: boolean): boolean {
    const admitted = this.remaining >= 1;
    if (admitted || refusalCosts) this.spend(1);
    return admitted;
  }

  headers(): Record<string, number> {
    const { remaining } = this;
    const secondsUntilFull = Math.min(3600, (this.#rate.limit - this.#level) / (this.#rate.refillPerSecond || 1));
    return {
      "RateLimit-Limit": this.#rate.limit,
      "RateLimit-Remaining": remaining,
      "RateLimit-Reset": Math.ceil(this.#updatedMs / 1000 + secondsUntilFull),
    };
  }

  #refill(): void {
    const nowMs = this.#clock.now();
    const gain = ((nowMs - this.#updatedMs) / 1000) * (this.#rate.refillPerSecond - this.#foreignPerSecond);
    this.#level = Math.min(this.#rate.limit, Math.max(0, this.#level + gain));
    this.#updatedMs = nowMs;
  }
}
