import { type Backoff, backoffDelayMs } from "../../lib/backoff.ts";
import type { Clock } from "../../lib/clock.ts";
import type { Warning } from "./refusal.ts";

const LONGEST_WAIT_MS = 15 * 60_000;
export const RETRY_BACKOFF: Backoff = { baseMs: 5000, maxMs: 300_000 };

/** What one Service waits for at Hetzner. However often it is reconciled, each thing is asked at lengthening intervals. */
export class Waits {
  readonly #clock: Clock;
  readonly #waits = new Map<string, { dueMs: number; delayMs: number }>();
  readonly #failures = new Map<string, { count: number; dueMs: number; warning: Warning }>();
  #request: string | undefined;
  #wakeAtMs = Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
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

  /** Whether `subject`, which was last done at `noteDone`, has to wait before it is done again. */
  isTooSoon(subject: string): boolean {
    const dueMs = this.#waits.get(subject)?.dueMs ?? -Infinity;
    if (dueMs <= this.#clock.now()) return false;
    this.wakeAt(dueMs);
    return true;
  }

  noteDone(subject: string, firstDelayMs: number): void {
    const last = this.#waits.get(subject);
    const delayMs = last ? Math.min(last.delayMs * 2, LONGEST_WAIT_MS) : firstDelayMs;
    this.#waits.set(subject, { dueMs: this.#clock.now() + delayMs, delayMs });
  }

  /** Says what the Service asks for. Only a change of that ends the back-off of its failures early. */
  follow(request: string): void {
    if (request !== this.#request) this.#failures.clear();
    this.#request = request;
  }

  fail(subject: string, warning: Warning, backoff = RETRY_BACKOFF): void {
    const count = (this.#failures.get(subject)?.count ?? 0) + 1;
    const dueMs = this.#clock.now() + backoffDelayMs(backoff, count);
    this.#failures.set(subject, { count, dueMs, warning });
    this.wakeAt(dueMs);
  }

  succeed(subject: string): void {
    this.#failures.delete(subject);
  }

  /** Why `subject` is not to be tried yet. */
  heldBack(subject: string): Warning | undefined {
    const failure = this.#failures.get(subject);
    if (!failure || failure.dueMs <= this.#clock.now()) return undefined;
    this.wakeAt(failure.dueMs);
    return failure.warning;
  }

  wakeAt(timeMs: number): void {
    this.#wakeAtMs = Math.min(this.#wakeAtMs, timeMs);
  }

  /** The delay until the next reconcile that this one asked for. It forgets waits that nobody asks about any more. */
  takeDelayMs(): number | undefined {
    const nowMs = this.#clock.now();
    for (const entries of [this.#waits, this.#failures])
      for (const [subject, { dueMs }] of entries) if (dueMs < nowMs - LONGEST_WAIT_MS) entries.delete(subject);
    const delayMs = this.#wakeAtMs - nowMs;
    this.#wakeAtMs = Infinity;
    return delayMs === Infinity ? undefined : delayMs;
  }
}
