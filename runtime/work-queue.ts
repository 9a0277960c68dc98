import { type Backoff, backoffDelayMs } from "../lib/backoff.ts";
import type { Clock } from "../lib/clock.ts";
import { FairQueue } from "./fair-queue.ts";

export interface WorkQueueOptions {
  clock: Clock;
  /** Default: from 250 ms to 5 minutes. */
  backoff?: Backoff;
  /** Higher goes first; default 0. Use a few whole numbers. Asked whenever a key is added. */
  priority?: (key: string) => number;
  /** Keys of one priority are served lane by lane in turn, so that a large lane cannot hold up a small one. */
  lane?: (key: string) => string;
  /** Called when a key can be taken. */
  onReady?: () => void;
}

export interface WorkItem {
  key: string;
  priority: number;
  addedAt: number;
}

/** Keys that need work. A key waits at most once, and is never handed out again before `done`. */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  readonly #order = new FairQueue<WorkItem>();
  readonly #waiting = new Map<string, WorkItem>();
  readonly #active = new Set<string>();
  readonly #addedWhileActive = new Set<string>();
  readonly #delayed = new Map<string, { dueAt: number; cancel: () => void }>();
  readonly #failures = new Map<string, number>();
  #closed = false;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
  }

  waiting(): Iterable<WorkItem> {
    return this.#waiting.values();
  }

  add(key: string): void {
    if (this.#closed) return;
    if (this.#active.has(key)) {
      this.#addedWhileActive.add(key);
      return;
    }
    const priority = this.#options.priority?.(key) ?? 0;
    const earlier = this.#waiting.get(key);
    if (earlier && earlier.priority >= priority) return;
    // A key whose priority rose leaves its old place behind, which `take` skips.
    const item = { key, priority, addedAt: earlier?.addedAt ?? this.#options.clock.now() };
    this.#order.push(item, priority, this.#options.lane?.(key) ?? "");
    this.#waiting.set(key, item);
    if (!earlier || priority > 0) this.#options.onReady?.();
  }

  /** Of several delays for one key, the earliest wins. */
  addAfter(key: string, delayMs: number): void {
    if (this.#closed) return;
    if (delayMs <= 0) return this.add(key);
    const dueAt = this.#options.clock.now() + delayMs;
    const earlier = this.#delayed.get(key);
    if (earlier && earlier.dueAt <= dueAt) return;
    earlier?.cancel();
    const cancel = this.#options.clock.setTimer(delayMs, () => {
      this.#delayed.delete(key);
      this.add(key);
    });
    this.#delayed.set(key, { dueAt, cancel });
  }

  /** Adds the key after a delay that doubles with each call until `forget`, and returns that delay. */
  retry(key: string): number {
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);
    const delayMs = backoffDelayMs(this.#options.backoff ?? { baseMs: 250, maxMs: 300_000 }, failures);
    this.addAfter(key, delayMs);
    return delayMs;
  }

  forget(key: string): void {
    this.#failures.delete(key);
  }

  take(minPriority?: number): WorkItem | undefined {
    while (!this.#closed) {
      const item = this.#order.shift(minPriority);
      if (!item) break;
      if (this.#waiting.get(item.key) !== item) continue;
      this.#waiting.delete(item.key);
      this.#active.add(item.key);
      return item;
    }
    return undefined;
  }

  done(key: string): void {
    this.#active.delete(key);
    if (this.#addedWhileActive.delete(key)) this.add(key);
  }

  /** Cancels all timers. Nothing can be added or taken afterwards. */
  close(): void {
    this.#closed = true;
    for (const { cancel } of this.#delayed.values()) cancel();
    this.#delayed.clear();
    this.#waiting.clear();
  }
}
