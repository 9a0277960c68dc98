import { sleep, systemClock, whenAborted } from "../lib/clock.ts";
import type { LeaderElection } from "./leader-election.ts";
import type { Logger } from "./logger.ts";

export interface LeadershipOptions {
  /** Without one, the work starts at once. */
  election: LeaderElection | undefined;
  logger: Logger;
  /** Asks for an orderly end: the work is told to stop and waited for, then the Lease is released. */
  stop: AbortSignal;
  /** Ends everything at once, and leaves the Lease to expire. */
  kill: AbortSignal;
  /** Real time that the work gets to stop. */
  graceMs: number;
}

/** Runs the work while this process leads. Rejects when the Lease is lost, or when the work fails or does not stop. */
export async function runAsLeader(
  { election, logger, stop, kill, graceMs }: LeadershipOptions,
  work: (signal: AbortSignal, mayWrite: () => boolean) => Promise<void>,
): Promise<void> {
  const term = new AbortController();
  const over = AbortSignal.any([term.signal, kill]);
  const stopping = AbortSignal.any([stop, over]);
  if (election && !(await election.acquire(stopping))) return;
  if (election) logger.info("Became the leader");
  const mayWrite = (): boolean => !over.aborted && (election?.isLeader() ?? true);
  const overdue = async (): Promise<void> => {
    await whenAborted(stopping);
    await sleep(systemClock, graceMs, over);
    if (!over.aborted) throw new Error(`The controllers did not stop within ${graceMs} ms`);
  };
  // Renewals go on during the grace period, because the work may still write.
  const held = election?.hold(over) ?? whenAborted(over);
  try {
    await Promise.race([work(stopping, mayWrite), held, overdue()]);
  } finally {
    term.abort();
  }
  await held;
  if (!kill.aborted) await election?.release();
}
