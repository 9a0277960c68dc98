import { type Caller, moreUrgent } from "./budget.ts";

/**
 * A read that several callers wait for. It belongs to the project, so only the project's end cancels it. It is as urgent
 * as its most urgent caller, and as patient as its most patient one. A caller that is cancelled stops waiting, and no more.
 */
export class SharedRead<T> {
  readonly result: Promise<T>;
  readonly #caller: Caller;

  /** Throws when the allowance of `first` is spent. Otherwise that pays for the whole read, on credit if need be. */
  constructor(projectSignal: AbortSignal, first: Caller, read: (caller: Caller) => Promise<T>) {
    const { priority, lane, patient, allowance } = first;
    first.signal.throwIfAborted();
    allowance?.spend(patient);
    let requests = 0;
    const spend = (): void => {
      requests += 1;
      if (requests > 1) allowance?.spend(true);
    };
    this.#caller = { priority, lane, patient, signal: projectSignal, allowance: { spend } };
    this.result = read(this.#caller);
    // Every caller may have left by the time that it fails.
    this.result.catch(() => {});
  }

  wait({ priority, patient, signal }: Caller): Promise<T> {
    this.#caller.priority = moreUrgent(this.#caller.priority, priority);
    this.#caller.patient ||= patient;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const leave = (): void => reject(signal.reason);
      signal.addEventListener("abort", leave);
      void this.result.then(resolve, reject).finally(() => signal.removeEventListener("abort", leave));
    });
  }
}
