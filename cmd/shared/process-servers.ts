import type { Clock } from "../../lib/clock.ts";
import { type HealthChecks, healthHandler } from "../../runtime/health.ts";
import { type RunningServer, serve } from "../../runtime/http-server.ts";
import type { KubeClient, Logger, Registry } from "../../runtime/index.ts";
import { authorizedMetricsHandler, metricsHandler } from "../../runtime/metrics-handler.ts";
import type { ProcessOptions } from "./process-flags.ts";

export type Servers = Partial<Record<"health" | "metrics" | "diagnostics" | "profiler" | "webhook", RunningServer>>;

export interface ServerDependencies {
  /** Without a write fence, because replicas that do not lead serve metrics too. */
  kube: KubeClient;
  clock: Clock;
  logger: Logger;
  registry: Registry;
  checks: { healthz: HealthChecks; readyz: HealthChecks };
}

/** Starts the servers that the flags ask for. Each is put in `servers` at once, so that a failed start can close it. */
export async function startProcessServers(
  options: ProcessOptions,
  { kube, clock, logger, registry, checks }: ServerDependencies,
  servers: Servers,
): Promise<void> {
  const { healthAddress, metricsAddress, diagnosticsAddress, profilerAddress } = options;
  const handler = metricsHandler(registry);
  if (healthAddress) {
    servers.health = await serve({
      name: "health probes",
      address: healthAddress,
      handler: healthHandler(checks),
      logger,
    });
  }
  if (metricsAddress) servers.metrics = await serve({ name: "metrics", address: metricsAddress, handler, logger });
  if (diagnosticsAddress) {
    const protection = !options.insecureDiagnostics && {
      handler: authorizedMetricsHandler(registry, kube, clock),
      tls: await (await import("../../runtime/self-signed.ts")).selfSignedCertificate(),
    };
    servers.diagnostics = await serve({
      name: "diagnostics",
      address: diagnosticsAddress,
      handler,
      logger,
      ...protection,
    });
  }
  if (profilerAddress) {
    const { profilerHandler } = await import("../../runtime/profiler.ts");
    servers.profiler = await serve({ name: "profiles", address: profilerAddress, handler: profilerHandler(), logger });
  }
}
