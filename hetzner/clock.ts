export interface Clock {
  now(): number;
  /** Returns a function that cancels the timer. */
  setTimer(delayMs: number, callback: () => void): () => void;
}

/** Runs `task` again and again, `intervalMs` after its last end, until `signal` aborts. The task reports its own errors. */
export function repeat(clock: Clock, intervalMs: number, signal: AbortSignal, task: () => Promise<void>): void {
  let cancel = (): void => {};
  const schedule = (): void => {
    if (!signal.aborted) cancel = clock.setTimer(intervalMs, () => void task().then(schedule, schedule));
  };
  signal.addEventListener("abort", () => cancel(), { once: true });
  schedule();
}
