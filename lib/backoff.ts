export interface Backoff {
  baseMs: number;
  maxMs: number;
  /** The share of each delay, from 0 to 1, that may be taken off at random. Default 0.2. */
  jitter?: number;
  random?: () => number;
}

/** The delay after `failures` failures in a row: it starts at the base and doubles up to the cap. */
export function backoffDelayMs(backoff: Backoff, failures: number): number {
  const { baseMs, maxMs, jitter = 0.2, random = Math.random } = backoff;
  return Math.min(maxMs, baseMs * 2 ** Math.min(failures - 1, 50)) * (1 - jitter * random());
}
