import { type Backoff, backoffDelayMs } from "../lib/backoff.ts";
import type { Clock } from "../lib/clock.ts";
import { RecentMap } from "../lib/recent-map.ts";

/** What has failed lately, and until when it must not be tried again. Unlike a queue's delay, no event shortens this. */
export class Failures {
  readonly #clock: Clock;
  readonly #entries = new RecentMap<string, { count: number; untilMs: number; message: string }>(20_000);

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The last failure, for as long as its back-off lasts. */
  standing(key: string): Failure | undefined {
    const { untilMs = -Infinity, message = "" } = this.#entries.get(key) ?? {};
    const waitMs = untilMs - this.#clock.now();
    return waitMs > 0 ? { message, waitMs } : undefined;
  }

  record(key: string, backoff: Backoff, message = ""): Failure {
    const count = (this.#entries.get(key)?.count ?? 0) + 1;
    const waitMs = backoffDelayMs(backoff, count);
    this.#entries.set(key, { count, untilMs: this.#clock.now() + waitMs, message });
    return { message, waitMs };
  }

  forget(key: string): void {
    this.#entries.delete(key);
  }
}

export interface Failure {
  message: string;
  /** Until the next try. */
  waitMs: number;
}
