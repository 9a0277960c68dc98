import type { Clock } from "../lib/clock.ts";
import { PAGE_SIZE } from "./client.ts";

const TICK_MS = 3000;
const SHORTEST_TICK_MS = 1000;
const SLOWEST_POLL_MS = 30_000;
const FIRST_GUESS_MS = 9000;

interface Watch {
  dueMs: number;
  sinceMs: number;
  urgent: boolean;
  /** For a boot seen from its start: the wait before the first look, and the age at which it was last unfinished. */
  boot?: { quietMs: number; unfinishedAtMs?: number };
}

export interface BootWatchOptions {
  clock: Clock;
  signal: AbortSignal;
  /** Reads the servers of up to fifty owners in one request. */
  read(keys: string[], urgent: boolean): Promise<void>;
  /** Whether an owner's server is still on its way from one state to another. A new one is briefly off on that way. */
  inTransit(key: string, isNew: boolean): boolean;
}

/** Decides when to look at servers that are booting, stopping or going, so that one request serves fifty. */
export class BootWatch {
  readonly #options: BootWatchOptions;
  readonly #watches = new Map<string, Watch>();
  /** How long after its creation a server is not worth a look, learnt from recent boots. */
  #quietMs = FIRST_GUESS_MS;
  #earliestTickMs = 0;
  #timer: { atMs: number; cancel(): void } | undefined;
  #reading = false;

  constructor(options: BootWatchOptions) {
    this.#options = options;
    options.signal.addEventListener("abort", () => this.#timer?.cancel());
  }

  /** Follows a server that was just created. */
  followBoot(key: string): void {
    const nowMs = this.#options.clock.now();
    const boot = { quietMs: this.#quietMs };
    this.#watches.set(key, { dueMs: nowMs + this.#quietMs, sinceMs: nowMs, urgent: false, boot });
    this.#schedule(nowMs + this.#quietMs);
  }

  /** Follows a server until it is no longer in transit. */
  follow(key: string): void {
    if (!this.#watches.has(key)) this.look(key, TICK_MS, false);
  }

  /** Has the owner's servers read after `delayMs`, or sooner if that was asked for before. */
  look(key: string, delayMs: number, urgent: boolean): void {
    const nowMs = this.#options.clock.now();
    const watch = this.#watches.get(key);
    const dueMs = Math.min(watch?.dueMs ?? Infinity, nowMs + delayMs);
    this.#watches.set(key, { sinceMs: nowMs, ...watch, dueMs, urgent: urgent || (watch?.urgent ?? false) });
    this.#schedule(dueMs);
  }

  #schedule(dueMs: number): void {
    const { clock, signal } = this.#options;
    const atMs = Math.max(dueMs, this.#earliestTickMs);
    if (this.#reading || signal.aborted || atMs >= (this.#timer?.atMs ?? Infinity)) return;
    this.#timer?.cancel();
    this.#timer = { atMs, cancel: clock.setTimer(Math.max(0, atMs - clock.now()), () => void this.#tick(atMs)) };
  }

  async #tick(atMs: number): Promise<void> {
    this.#timer = undefined;
    this.#reading = true;
    const nowMs = Math.max(atMs, this.#options.clock.now());
    const queue = [...this.#watches].toSorted(([, a], [, b]) => a.dueMs - b.dueMs);
    const due = queue.filter(([, watch]) => watch.dueMs <= nowMs).length;
    const reads: Promise<void>[] = [];
    // The last request is filled up with servers that are not due yet, as they cost nothing.
    for (let start = 0; start < due; start += PAGE_SIZE)
      reads.push(this.#read(queue.slice(start, start + PAGE_SIZE), nowMs));
    await Promise.all(reads);
    this.#reading = false;
    const urgent = this.#watches.values().some((watch) => watch.urgent);
    this.#earliestTickMs = nowMs + (urgent ? SHORTEST_TICK_MS : TICK_MS);
    this.#schedule(this.#watches.values().reduce((soonestMs, watch) => Math.min(soonestMs, watch.dueMs), Infinity));
  }

  async #read(batch: [string, Watch][], nowMs: number): Promise<void> {
    const keys = batch.map(([key]) => key);
    const urgent = batch.some(([, watch]) => watch.urgent);
    const answered = await this.#options.read(keys, urgent).then(
      () => true,
      () => false,
    );
    for (const [key, watch] of batch) {
      // A look that was asked for meanwhile has replaced this watch, and needs a read that begins after it.
      if (this.#watches.get(key) !== watch) continue;
      const ageMs = nowMs - watch.sinceMs;
      const isNew = watch.boot !== undefined && ageMs < 2 * SLOWEST_POLL_MS;
      if (answered && !this.#options.inTransit(key, isNew) && (watch.boot || watch.dueMs <= nowMs)) {
        this.#watches.delete(key);
        if (watch.boot) this.#quietMs = (this.#quietMs + (watch.boot.unfinishedAtMs ?? watch.boot.quietMs * 0.7)) / 2;
      } else if (watch.dueMs <= nowMs) {
        if (answered) watch.urgent = false;
        if (answered && watch.boot) watch.boot.unfinishedAtMs = Math.min(ageMs, SLOWEST_POLL_MS);
        watch.dueMs = nowMs + Math.min(SLOWEST_POLL_MS, Math.max(TICK_MS, ageMs / 15));
      }
    }
  }
}
