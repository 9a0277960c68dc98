/**
 * There are two times, because a machine's date can be set back or forward at any moment. Both are in milliseconds, and
 * a reading of one must never be compared with a reading of the other.
 */
export interface Clock {
  /** Monotonic time, for every duration and deadline in this process. A reading of 0 is always long ago. */
  now(): number;
  /** The date, for a time that is stored, or compared with a timestamp of Hetzner or Kubernetes. */
  wallTime(): number;
  /** Returns a function that cancels the timer. */
  setTimer(delayMs: number, callback: () => void): () => void;
}

/** Node fires a timer with a longer delay at once. */
const longestTimerMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.timeOrigin + performance.now(),
  wallTime: () => Date.now(),
  setTimer(delayMs, callback) {
    const timer = setTimeout(callback, Math.min(Math.max(delayMs, 0), longestTimerMs));
    return () => clearTimeout(timer);
  },
};

/** Resolves after the delay, or early when the signal aborts. It never rejects. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const finish = (): void => {
      cancel();
      signal?.removeEventListener("abort", finish);
      resolve();
    };
    const cancel = clock.setTimer(delayMs, finish);
    signal?.addEventListener("abort", finish);
  });
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => signal.addEventListener("abort", () => resolve(), { once: true }));
}

/** Add this to a reading of `now` to get its `wallTime`, and subtract it for the way back. */
export function wallOffsetMs(clock: Clock): number {
  return clock.wallTime() - clock.now();
}

/** How long ago a timestamp of Hetzner or Kubernetes was. NaN when there is none. */
export function msSince(clock: Pick<Clock, "wallTime">, time: string | undefined): number {
  return clock.wallTime() - Date.parse(time ?? "");
}

/** A wall time in RFC 3339 and whole seconds, as Kubernetes stores times. */
export function timestamp(timeMs: number): string {
  return new Date(timeMs).toISOString().replace(/\.\d+Z$/, "Z");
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
