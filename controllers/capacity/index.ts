import type { Kind } from "../../api/names.ts";
import type { HetznerMachinePool, HetznerMachineTemplate } from "../../api/v1beta2/index.ts";
import type { ServerType } from "../../hetzner/wire.ts";
import { Controller, type Informer, ready, type ReconcileResult, stalled, waiting } from "../../runtime/index.ts";
import { namedTypes } from "../machine/choice.ts";
import { callerFor, connect } from "../shared/access.ts";
import { isHeld } from "../adoption/hold.ts";
import type { Context, Runnable } from "../shared/context.ts";
import { SLOW_RETRY_MS } from "../shared/failures.ts";
import { hetznerMachinePools, ours } from "../shared/kinds.ts";
import { CLOUD_BACKOFF, isPaused, isWatched, reconcileObject } from "../shared/loop.ts";
import { type Home, Pass } from "../shared/pass.ts";
import type { Result } from "../shared/reasons.ts";
import { clusterKeyOf, isDeleting } from "../shared/state.ts";
import { wakeWithCluster } from "../shared/wake.ts";
import { capacityOf, choicesOf } from "./capacity.ts";

type Subject = HetznerMachineTemplate | HetznerMachinePool;
type Reconcile = (key: string, signal: AbortSignal) => Promise<ReconcileResult>;

/** Keeps `status.capacity` and `status.nodeInfo` of machine templates and pools. */
export function capacityControllers(context: Context): Runnable[] {
  const ofTemplates = (kind: Kind): Runnable => {
    const resource = ours<HetznerMachineTemplate>(kind);
    const reconciler = { resource, informer: context.caches.add(resource), apply: publishCapacity };
    return controllerOf(context, kind.toLowerCase(), reconciler.informer, (key, signal) =>
      reconcileObject(context, reconciler, key, signal),
    );
  };
  const ofPools = (informer: Informer<HetznerMachinePool>): Runnable =>
    controllerOf(context, "hetznermachinepool-capacity", informer, (key, signal) =>
      reconcilePool(context, { resource: hetznerMachinePools, informer }, key, signal),
    );
  const { pools } = context.caches;
  return [
    ofTemplates("HetznerMachineTemplate"),
    ofTemplates("HCloudMachineTemplate"),
    ...(pools ? [ofPools(pools.hetznerMachinePools)] : []),
  ];
}

function controllerOf<T extends Subject>(
  context: Context,
  name: string,
  informer: Informer<T>,
  reconcile: Reconcile,
): Runnable {
  const { options } = context;
  const resync = { periodMs: options.syncPeriodMs, keys: () => informer.keys() };
  const controller = new Controller({
    ...context,
    name,
    backoff: CLOUD_BACKOFF,
    concurrency: options.clusterConcurrency,
    resync,
    reconcile,
  });
  wakeWithCluster(context, informer, (key) => controller.enqueue(key));
  return controller;
}

/** Apart from the pool's own reconciler, which never has to wait for Hetzner and alone writes the conditions. */
async function reconcilePool(
  context: Context,
  home: Home<HetznerMachinePool>,
  key: string,
  signal: AbortSignal,
): Promise<ReconcileResult> {
  const pool = home.informer.get(key);
  if (!pool || !isWatched(context, pool) || isPaused(context, pool) || isHeld(context, pool) || isDeleting(pool))
    return {};
  const pass = new Pass(context, home, pool, signal);
  const outcome = await pass.attempt(() => publishCapacity(pass));
  await pass.writeStatus();
  if (pass.failure) throw pass.failure;
  return { requeueAfterMs: outcome.state === "ready" ? undefined : outcome.retryAfterMs };
}

async function publishCapacity<T extends Subject>(pass: Pass<T>): Promise<Result> {
  const { context, object, signal, status } = pass;
  const hetznerCluster = context.caches.hetznerClusterOf(clusterKeyOf(object));
  if (!hetznerCluster)
    return waiting("WaitingForCluster", "No Cluster uses this, so there is no token to look up server types with.");
  const connection = await connect(context, hetznerCluster);
  if (connection.state !== "ready") return connection;

  const { spec } = object.spec.template;
  const domains = context.caches.clusterOf(object)?.status?.failureDomains?.map(({ name }) => name) ?? [];
  const locations = [...domains, ...(spec.fallbackLocations ?? [])];
  const choose = (types: readonly ServerType[]): ServerType[] => choicesOf(spec, types, locations, context.clock.now());
  const { catalogue } = connection.status.project;
  const types = await catalogue.serverTypes(
    callerFor(object, "background", signal),
    (known) => choose(known).length > 0,
  );
  const found = capacityOf(choose(types));
  Object.assign(status, { capacity: found?.capacity, nodeInfo: found?.nodeInfo });
  if (found) return ready();
  const wanted = [...namedTypes(spec), ...(spec.requirements ? ["the requirements"] : [])].join(", ");
  return stalled(
    "ServerTypeNotFound",
    `Hetzner offers no server type for ${wanted}. Use a current type in a new template.`,
    SLOW_RETRY_MS,
  );
}
