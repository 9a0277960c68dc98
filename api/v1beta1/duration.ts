import { parseDuration } from "../../lib/duration.ts";

const MAX_INT32 = 2 ** 31 - 1;

/** The nearest value that v1beta2 can hold. Conversion may not fail, so nonsense becomes 0. */
export function wholeSeconds(duration: string): number {
  return Math.min(MAX_INT32, Math.max(0, Math.round((parseDuration(duration) ?? 0) / 1000)));
}

/** CAPH's templates say 180s and its default says 30m. Those two then convert without an annotation. */
export function spellSeconds(seconds: number): string {
  return seconds === 1800 ? "30m" : `${seconds}s`;
}
