import { errorMessage, type Logger } from "../../runtime/logger.ts";
import { oneLine } from "./flags.ts";

export interface Service {
  stop(): Promise<void>;
  done: Promise<void>;
}

/** Runs a service as the whole process: 0 after SIGTERM or SIGINT, and 1 on any failure or a second signal. */
export async function runProcess(start: () => Promise<Service>, logger: Logger): Promise<never> {
  const fail = (error: unknown): never => {
    logger.fatal({ err: error }, "Exiting");
    return process.exit(1);
  };
  // Node's own report would print every property of the error.
  process.on("uncaughtException", fail);
  const signalled = Promise.withResolvers<void>();
  let stopping = false;
  for (const signal of ["SIGTERM", "SIGINT"]) {
    process.on(signal, () => {
      if (stopping) process.exit(1);
      stopping = true;
      logger.info({ signal }, "Shutting down");
      signalled.resolve();
    });
  }
  const service = await start().catch((error: unknown) => {
    console.error(`error: ${oneLine(errorMessage(error))}`);
    return process.exit(1);
  });
  await Promise.race([service.done, signalled.promise.then(() => service.stop())]).catch(fail);
  return process.exit(0);
}
