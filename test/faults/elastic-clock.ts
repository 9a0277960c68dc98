import type { Clock } from "../../lib/clock.ts";

const TICK_MS = 15;
const SPEED = { idle: 80, busy: 4 };
/** A stall of this process counts for no more than this. */
const LONGEST_TICK_MS = 25;

/**
 * A fast clock that slows down while the API server is being waited for. A schedule then plays out much the same on
 * a busy machine as on a quiet one.
 */
export class ElasticClock implements Clock {
  readonly #timers = new Set<{ dueMs: number; callback: () => void }>();
  readonly #ticker = setInterval(() => this.#tick(), TICK_MS);
  #nowMs = Date.now();
  #readAt = performance.now();
  #allowanceMs = LONGEST_TICK_MS;
  #waits = 0;

  now(): number {
    const at = performance.now();
    const elapsedMs = Math.min(at - this.#readAt, this.#allowanceMs);
    this.#allowanceMs -= elapsedMs;
    this.#readAt = at;
    this.#nowMs += elapsedMs * (this.#waits > 0 ? SPEED.busy : SPEED.idle);
    return Math.floor(this.#nowMs);
  }

  wallTime(): number {
    return this.now();
  }

  setTimer(delayMs: number, callback: () => void): () => void {
    const timer = { dueMs: this.now() + delayMs, callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.setTimer(delayMs, resolve));
  }

  async slowDuring<T>(task: Promise<T>): Promise<T> {
    this.now();
    this.#waits += 1;
    try {
      return await task;
    } finally {
      this.now();
      this.#waits -= 1;
    }
  }

  stop(): void {
    clearInterval(this.#ticker);
  }

  #tick(): void {
    const nowMs = this.now();
    this.#allowanceMs = LONGEST_TICK_MS;
    const due = [...this.#timers].filter(({ dueMs }) => dueMs <= nowMs).toSorted((a, b) => a.dueMs - b.dueMs);
    for (const timer of due) if (this.#timers.delete(timer)) timer.callback();
  }
}
