import type { Clock } from "../../lib/clock.ts";

export interface FastClock extends Clock {
  readonly speed: number;
  /** Lets this much of the clock's time pass. For showing that nothing happens; otherwise use `eventually`. */
  sleep(delayMs: number): Promise<void>;
  /** Cancels every timer, and all that are set from now on. */
  stop(): void;
}

/** A clock that starts at the real time and runs `speed` times as fast. */
export function fastClock(speed: number): FastClock {
  const startedAt = Date.now();
  const origin = performance.now();
  const timers = new Set<NodeJS.Timeout>();
  let stopped = false;
  const now = (): number => Math.floor(startedAt + (performance.now() - origin) * speed);

  function setTimer(delayMs: number, callback: () => void): () => void {
    if (stopped) return () => undefined;
    const dueAt = now() + delayMs;
    let timer: NodeJS.Timeout;
    const cancel = (): void => {
      clearTimeout(timer);
      timers.delete(timer);
    };
    const arm = (): void => {
      timer = setTimeout(fire, Math.min(Math.max(0, Math.ceil((dueAt - now()) / speed)), 2 ** 31 - 1));
      timers.add(timer);
    };
    const fire = (): void => {
      cancel();
      // Node may fire a millisecond early, which is many milliseconds on this clock.
      if (now() < dueAt) arm();
      else callback();
    };
    arm();
    return cancel;
  }

  return {
    speed,
    now,
    wallTime: now,
    setTimer,
    sleep: (delayMs) => new Promise((resolve) => setTimer(delayMs, resolve)),
    stop() {
      stopped = true;
      timers.forEach((timer) => clearTimeout(timer));
    },
  };
}

/**
 * The clock for the product, given that of the simulator and the test. Its monotonic time is a year off the date, as
 * after a step of the date, so that code which mixes the two fails in every test.
 */
export function productClock(clock: Omit<Clock, "wallTime">): Clock {
  return {
    now: () => clock.now() - 365 * 86_400_000,
    wallTime: () => clock.now(),
    setTimer: (delayMs, callback) => clock.setTimer(delayMs, callback),
  };
}
