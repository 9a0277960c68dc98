import { createHash } from "node:crypto";
import { GROUP, PLURALS, RELEASE_ANNOTATION } from "../../api/names.ts";
import { untilCaphStops } from "../../controllers/caph/index.ts";
import { runControllers } from "../../controllers/index.ts";
import type { ManagerContext } from "../../controllers/shared/framework/index.ts";
import type { Clock } from "../../lib/clock.ts";
import {
  EventRecorder,
  KubeClient,
  type KubeClientOptions,
  loadConnection,
  type Logger,
  Registry,
} from "../../runtime/index.ts";
import { LeaderElection } from "../../runtime/leader-election.ts";
import { runAsLeader } from "../../runtime/leadership.ts";
import { migrateStorage } from "../../runtime/storage-migration.ts";
import { type Servers, startProcessServers } from "../shared/process-servers.ts";
import { version } from "../shared/version.ts";
import type { ManagerOptions } from "./flags.ts";
import { startWebhooks } from "./webhooks.ts";

export interface ManagerDependencies {
  /** For the controllers. The Lease and the deadlines of requests always use real time. */
  clock: Clock;
  logger: Logger;
  registry?: Registry;
}

export interface RunningManager {
  /** Of the servers that are on. */
  ports: Partial<Record<keyof Servers, number>>;
  /** Resolves after `stop` or `kill`. Rejects when the Lease is lost or the controllers fail. */
  done: Promise<void>;
  /** Stops the controllers, releases the Lease, closes the servers, and settles as `done` does. */
  stop(): Promise<void>;
  /** Ends it as a crash would: no further write leaves, and the Lease is left to expire. Never rejects. */
  kill(): Promise<void>;
}

/** Resolves once the servers listen. Election and controllers go on in the background. */
export async function startManager(
  options: ManagerOptions,
  dependencies: ManagerDependencies,
): Promise<RunningManager> {
  const { clock, logger, registry = new Registry() } = dependencies;
  const connection = await loadConnection(options.kubeconfig);
  const client = { connection, registry, userAgent: `caphz/${version}`, deadlineMs: options.kubeDeadlineMs };
  const kube = new KubeClient(client);
  const servers: Servers = {};
  const close = async (): Promise<void> => {
    kube.close();
    await Promise.all(Object.values(servers).map((server) => server.close()));
  };
  try {
    await startServers(options, { kube, clock, logger, registry }, servers);
  } catch (error) {
    await close();
    throw error;
  }

  const lease = {
    name: leaseName(options),
    namespace: options.leaderElectNamespace ?? connection.namespace ?? "default",
  };
  const election = options.leaderElect ? new LeaderElection({ ...options, kube, lease, logger, registry }) : undefined;
  const { orphanCollector, featureGates, namespace, watchFilter, ignored } = options;
  logger.info({ version, lease: election && lease, namespace, watchFilter, featureGates, orphanCollector }, "Started");
  if (ignored.length > 0) logger.warn({ flags: ignored }, "These flags have no effect in caphz");

  const [stop, kill] = [new AbortController(), new AbortController()];
  const settings = { ...options, leaderElectNamespace: lease.namespace, version };
  const done = runAsLeader(
    { election, logger, stop: stop.signal, kill: kill.signal, graceMs: options.shutdownGraceMs },
    (signal, mayWrite) => lead({ clock, logger, registry, mayWrite, options: settings }, options, client, signal),
  ).finally(close);
  const settled = done.catch(() => undefined);
  return {
    ports: Object.fromEntries(Object.entries(servers).map(([name, server]) => [name, server.port])),
    done,
    stop() {
      stop.abort();
      return done;
    },
    kill() {
      kill.abort();
      return settled;
    },
  };
}

/** Managers that share a fleet by namespace or filter must not compete for one Lease. */
export function leaseName({ namespace, watchFilter }: Pick<ManagerOptions, "namespace" | "watchFilter">): string {
  if (!namespace && !watchFilter) return "caphz.cluster.x-k8s.io";
  const shard = createHash("sha256")
    .update(`${namespace ?? ""}/${watchFilter ?? ""}`)
    .digest("hex");
  return `caphz-${shard.slice(0, 10)}.cluster.x-k8s.io`;
}

/** Webhooks start before any cache, because a list may itself need conversion. */
async function startServers(
  options: ManagerOptions,
  dependencies: Required<ManagerDependencies> & { kube: KubeClient },
  servers: Servers,
): Promise<void> {
  const wanted = options.webhookPort !== 0 && !options.skipWebhooks;
  const webhook = (): boolean => !wanted || servers.webhook !== undefined;
  await startProcessServers(
    options,
    { ...dependencies, checks: { healthz: { webhook }, readyz: { webhook } } },
    servers,
  );
  if (!wanted) return;
  servers.webhook = await startWebhooks(options, dependencies.logger, dependencies.registry);
  dependencies.logger.info({ host: options.webhookHost, port: servers.webhook.port }, "Serving webhooks");
}

async function lead(
  base: Omit<ManagerContext, "kube" | "events">,
  options: ManagerOptions,
  client: KubeClientOptions,
  signal: AbortSignal,
): Promise<void> {
  const { clock, logger, mayWrite } = base;
  const kube = new KubeClient({ ...client, mayWrite });
  const events = new EventRecorder({ kube, clock, logger });
  const crdNames = Object.values(PLURALS).map((plural) => `${plural}.${GROUP}`);
  const migrates = !options.namespace && !options.skipMigrationPhases.includes("StorageVersionMigration");
  try {
    await Promise.all([
      runControllers({ ...base, kube, events }, signal),
      migrates &&
        untilCaphStops({ kube, clock, logger }, signal).then(() =>
          migrateStorage({ kube, clock, logger, crdNames, skipAnnotation: RELEASE_ANNOTATION }, signal),
        ),
    ]);
  } catch (error) {
    // A stop may interrupt the controllers while they wait for their caches.
    if (!signal.aborted || error !== signal.reason) throw error;
  } finally {
    await events.flush(2000);
    kube.close();
  }
}
