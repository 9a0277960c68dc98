import type { Clock } from "../../lib/clock.ts";

const LONGEST_WAIT_MS = 15 * 60_000;

/** What one Service waits for at Hetzner. However often it is reconciled, each thing is asked at lengthening intervals. */
export class Waits {
  readonly #clock: Clock;
  readonly #waits = new Map<string, { dueMs: number; delayMs: number }>();
  #wakeAtMs = Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  has(subject: string): boolean {
    return this.#waits.has(subject);
  }

  /** Whether it is time to ask about `subject` again. The first call starts the wait. */
  isDue(subject: string, firstDelayMs: number): boolean {
    const nowMs = this.#clock.now();
    const last = this.#waits.get(subject);
    const due = last !== undefined && last.dueMs <= nowMs;
    const delayMs = last ? Math.min(last.delayMs * 2, LONGEST_WAIT_MS) : firstDelayMs;
    const wait = last && !due ? last : { dueMs: nowMs + delayMs, delayMs };
    this.#waits.set(subject, wait);
    this.wakeAt(wait.dueMs);
    return due;
  }

  end(subject: string): void {
    this.#waits.delete(subject);
  }

  wakeAt(timeMs: number): void {
    this.#wakeAtMs = Math.min(this.#wakeAtMs, timeMs);
  }

  /** The delay until the next reconcile that this one asked for. It forgets waits that nobody asks about any more. */
  takeDelayMs(): number | undefined {
    const nowMs = this.#clock.now();
    for (const [subject, { dueMs }] of this.#waits) if (dueMs < nowMs - LONGEST_WAIT_MS) this.end(subject);
    const delayMs = this.#wakeAtMs - nowMs;
    this.#wakeAtMs = Infinity;
    return delayMs === Infinity ? undefined : delayMs;
  }
}
