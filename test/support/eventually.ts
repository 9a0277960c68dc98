import { setTimeout as sleep } from "node:timers/promises";

export interface EventuallyOptions {
  timeoutMs?: number;
  intervalMs?: number;
  signal?: AbortSignal;
}

/**
 * Repeats `check` until it neither throws nor returns `false`, and resolves to its result. When time runs out, it
 * throws the last failure. Time is real time.
 */
export async function eventually<T>(check: () => T | Promise<T>, options: EventuallyOptions = {}): Promise<T> {
  const { timeoutMs = 30_000, intervalMs = 100, signal } = options;
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    try {
      const result = await check();
      if (result === false) throw new Error(`Still false after ${timeoutMs} ms: ${check.toString()}`);
      return result;
    } catch (error) {
      if (Date.now() >= deadline) throw error;
    }
    await sleep(intervalMs, undefined, { signal });
  }
}
