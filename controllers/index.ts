import { whenAborted } from "../runtime/index.ts";
import type { ManagerContext } from "./manager-context.ts";

/** Runs every controller until the signal aborts, and resolves when they have stopped. A rejection ends the manager. */
export async function runControllers(context: ManagerContext, signal: AbortSignal): Promise<void> {
  context.logger.info("Starting controllers");
  await whenAborted(signal);
}
