import { setImmediate as nextTurn } from "node:timers/promises";
import type { Clock } from "../../lib/clock.ts";

/** A clock for tests, which moves only when told to. */
export class ManualClock implements Clock {
  readonly #timers = new Set<{ dueAt: number; callback: () => void }>();
  #nowMs = Date.UTC(2030, 0, 1);
  #wallOffsetMs = 0;

  get pendingTimers(): number {
    return this.#timers.size;
  }

  now(): number {
    return this.#nowMs;
  }

  wallTime(): number {
    return this.#nowMs + this.#wallOffsetMs;
  }

  /** Sets the date forward, or back, while no time passes. */
  stepWallTime(byMs: number): void {
    this.#wallOffsetMs += byMs;
  }

  setTimer(delayMs: number, callback: () => void): () => void {
    const timer = { dueAt: this.#nowMs + delayMs, callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Lets time pass as it does for a frozen process: no timer fires. */
  skip(durationMs: number): void {
    this.#nowMs += durationMs;
  }

  /** Fires the timers that fall due, in order, and lets the work that each starts run before the next. */
  async advance(durationMs = 0): Promise<void> {
    const end = this.#nowMs + durationMs;
    for (;;) {
      for (let turn = 0; turn < 4; turn++) await nextTurn();
      const [timer] = [...this.#timers].filter(({ dueAt }) => dueAt <= end).sort((a, b) => a.dueAt - b.dueAt);
      if (!timer) break;
      this.#timers.delete(timer);
      this.#nowMs = Math.max(this.#nowMs, timer.dueAt);
      timer.callback();
    }
    this.#nowMs = end;
  }
}
