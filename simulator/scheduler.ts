import type { Clock } from "./options.ts";

interface Timer {
  dueMs: number;
  callback: () => void;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  setTimer(delayMs, callback) {
    const timer = setTimeout(callback, delayMs);
    return () => clearTimeout(timer);
  },
};

export function timestamp(timeMs: number): string {
  return new Date(timeMs).toISOString().replace(/\.\d+Z$/, "Z");
}

/** The simulator's timers, which can be cancelled together or run ahead of the clock. */
export class Scheduler {
  readonly #clock: Clock;
  readonly #cancels = new Set<() => void>();
  #skipping: { elapsedMs: number; timers: Timer[] } | undefined;
  #closed = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  after(delayMs: number, callback: () => void): void {
    if (this.#skipping) {
      this.#skipping.timers.push({ dueMs: this.#skipping.elapsedMs + delayMs, callback });
    } else if (!this.#closed) {
      const cancel = this.#clock.setTimer(delayMs, () => {
        this.#cancels.delete(cancel);
        callback();
      });
      this.#cancels.add(cancel);
    }
  }

  /** Runs `work`, and then at once every timer that it sets, in the order in which they would have fired. */
  withoutDelay<T>(work: () => T): T {
    const outer = this.#skipping;
    const skipping = { elapsedMs: 0, timers: [] as Timer[] };
    this.#skipping = skipping;
    try {
      const result = work();
      for (;;) {
        const next = skipping.timers.sort((a, b) => a.dueMs - b.dueMs).shift();
        if (!next) return result;
        skipping.elapsedMs = next.dueMs;
        next.callback();
      }
    } finally {
      this.#skipping = outer;
    }
  }

  close(): void {
    this.#closed = true;
    for (const cancel of this.#cancels) cancel();
    this.#cancels.clear();
  }
}
