import { collectDefaultMetrics } from "@prometheus-io/client";
import { createLogger, Registry, systemClock } from "../runtime/index.ts";
import type { ManagerOptions } from "./manager-flags.ts";
import { startManager } from "./manager-start.ts";
import { runProcess } from "./process-lifetime.ts";

/** The manager as a whole process, with the metrics and signals that belong to one. */
export function runManager(options: ManagerOptions): Promise<never> {
  const logger = createLogger({ level: options.logLevel });
  const registry = new Registry();
  // The default resolution wakes an idle process a hundred times a second.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  return runProcess(() => startManager(options, { clock: systemClock, logger, registry }), logger);
}
