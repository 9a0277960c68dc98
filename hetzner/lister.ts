import type { Clock } from "../lib/clock.ts";
import type { Caller } from "./budget.ts";
import { HetznerError } from "./errors.ts";
import { SharedRead } from "./shared-read.ts";

const LONGEST_PAUSE_MS = 30_000;

export interface ListerOptions {
  clock: Clock;
  /** Aborts when the project closes. */
  signal: AbortSignal;
  /** Reads the whole collection, and resolves to the time at which it began. */
  list(caller: Caller): Promise<number>;
}

/** Runs the complete lists of one collection, one at a time, for everyone who needs one. */
export class Lister {
  /** When the last complete list began. */
  listedAtMs: number | undefined;
  readonly #options: ListerOptions;
  #running: SharedRead<void> | undefined;
  /** Set while lists fail one after another. */
  #failed: { error: HetznerError; times: number; atMs: number } | undefined;

  constructor(options: ListerOptions) {
    this.#options = options;
  }

  get keepsFailing(): boolean {
    return (this.#failed?.times ?? 0) > 1;
  }

  /** Resolves once a list has ended that began at `oldestMs` or later. */
  async require(oldestMs: number, caller: Caller): Promise<void> {
    while (this.listedAtMs === undefined || this.listedAtMs < oldestMs) {
      this.#running ??= this.#start(caller);
      await this.#running.wait(caller);
    }
  }

  /** While lists keep failing they pause, or each waiting reconciler would pay for the first pages again. */
  #start(first: Caller): SharedRead<void> {
    const { clock, signal } = this.#options;
    const { error, times = 0, atMs = 0 } = this.#failed ?? {};
    if (this.keepsFailing && clock.now() < atMs + Math.min(LONGEST_PAUSE_MS, 1000 * 2 ** times)) throw error;
    return new SharedRead(signal, first, async (caller) => {
      try {
        this.listedAtMs = await this.#options.list(caller);
        this.#failed = undefined;
      } catch (cause) {
        if (cause instanceof HetznerError && cause.unclear)
          this.#failed = { error: cause, times: times + 1, atMs: clock.now() };
        throw cause;
      } finally {
        this.#running = undefined;
      }
    });
  }
}
