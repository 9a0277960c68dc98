import { setTimeout as sleep } from "node:timers/promises";

/** Runs `work` again and again, never twice at once. After a failure it carries on, as a controller would. */
export function repeat(intervalMs: number, work: () => unknown): { stop(): Promise<void> } {
  const stopping = new AbortController();
  const { signal } = stopping;
  const loop = (async () => {
    while (!signal.aborted) {
      await Promise.resolve()
        .then(work)
        .catch(() => undefined);
      await sleep(intervalMs, undefined, { signal }).catch(() => undefined);
    }
  })();
  return {
    stop() {
      stopping.abort();
      return loop;
    },
  };
}
