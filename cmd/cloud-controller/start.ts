import { runStandalone } from "../../cloud-controller/standalone/run.ts";
import { EventRecorder, KubeClient, loadConnection, Registry } from "../../runtime/index.ts";
import { LeaderElection } from "../../runtime/leader-election.ts";
import { runAsLeader } from "../../runtime/leadership.ts";
import type { CloudControllerOptions } from "./options.ts";
import type { ManagerDependencies } from "../manager/start.ts";
import type { Service } from "../shared/process-lifetime.ts";
import { type Servers, startProcessServers } from "../shared/process-servers.ts";
import { version } from "../shared/version.ts";

const SHUTDOWN_GRACE_MS = 20_000;

/** Resolves once the servers listen. Election and controllers go on in the background. */
export async function startCloudController(
  options: CloudControllerOptions,
  { clock, logger, registry = new Registry() }: ManagerDependencies,
): Promise<Service> {
  const client = {
    connection: await loadConnection(options.kubeconfig),
    registry,
    userAgent: options.settings.userAgent,
  };
  const kube = new KubeClient(client);
  const servers: Servers = {};
  const close = async (): Promise<void> => {
    kube.close();
    await Promise.all(Object.values(servers).map((server) => server.close()));
  };
  const checks = { healthz: {}, readyz: {} };
  await startProcessServers(options, { kube, clock, logger, registry, checks }, servers).catch(
    async (error: unknown) => {
      await close();
      throw error;
    },
  );
  const lease = { name: options.leaseName, namespace: options.leaderElectNamespace ?? "kube-system" };
  const election = options.leaderElect ? new LeaderElection({ ...options, kube, lease, logger, registry }) : undefined;
  logger.info({ version, lease: election && lease }, "Started");
  for (const warning of options.warnings) logger.warn(warning);

  const lead = async (signal: AbortSignal, mayWrite: () => boolean): Promise<void> => {
    const fenced = new KubeClient({ ...client, mayWrite });
    const events = new EventRecorder({ kube: fenced, clock, logger });
    try {
      await runStandalone({ kube: fenced, events, clock, logger, registry, mayWrite }, options.settings, signal);
    } finally {
      await events.flush(2000);
      fenced.close();
    }
  };
  const stop = new AbortController();
  const never = new AbortController().signal;
  const leadership = { election, logger, stop: stop.signal, kill: never, graceMs: SHUTDOWN_GRACE_MS };
  const done = runAsLeader(leadership, lead).finally(close);
  return {
    done,
    stop() {
      stop.abort();
      return done;
    },
  };
}
