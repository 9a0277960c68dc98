import type { HetznerMachinePool, HetznerMachineTemplate } from "../../api/v1beta2/index.ts";
import type { ServerType } from "../../hetzner/wire.ts";
import { ready, stalled, waiting } from "../../runtime/index.ts";
import { callerFor, connect } from "../shared/access/index.ts";
import { type Result, SLOW_RETRY_MS } from "../shared/conditions/index.ts";
import {
  type Context,
  defineController,
  Reconciliation,
  type Runnable,
  watchClusterOf,
  watchOwn,
} from "../shared/framework/index.ts";
import { clusterKeyOf, isDeleting, ours } from "../shared/objects/index.ts";
import { namedTypes } from "../shared/server/index.ts";
import { capacityOf, choicesOf } from "./capacity.ts";

type WithTemplate = HetznerMachineTemplate | HetznerMachinePool;

/** Keeps `status.capacity` and `status.nodeInfo` of machine templates and pools. */
export function capacityControllers(context: Context): Runnable[] {
  const { caches, options } = context;
  const concurrency = options.clusterConcurrency;
  const ofTemplates = (["HetznerMachineTemplate", "HCloudMachineTemplate"] as const).map((kind) => {
    const informer = caches.add(ours<HetznerMachineTemplate>(kind));
    const watches = [watchOwn(informer), ...watchClusterOf(context, informer)];
    return defineController(context, { informer, concurrency, watches, apply: publishCapacity });
  });
  const informer = caches.pools?.hetznerMachinePools;
  if (!informer) return ofTemplates;
  // This runs beside the pool's own controller, which then never has to wait for Hetzner.
  const ofPools = defineController(context, {
    name: "hetznermachinepool-capacity",
    informer,
    concurrency,
    watches: [watchOwn(informer), ...watchClusterOf(context, informer)],
    async run(pool, signal) {
      if (isDeleting(pool)) return undefined;
      const reconciliation = new Reconciliation(context, informer, pool, signal);
      const outcome = await reconciliation.attempt(() => publishCapacity(reconciliation));
      if (outcome.state !== "ready") reconciliation.requeueAfter(outcome.retryAfterMs);
      return reconciliation.finish();
    },
  });
  return [...ofTemplates, ofPools];
}

async function publishCapacity<T extends WithTemplate>(reconciliation: Reconciliation<T>): Promise<Result> {
  const { context, object, signal, status } = reconciliation;
  const hetznerCluster = context.caches.hetznerClusterOf(clusterKeyOf(object));
  if (!hetznerCluster)
    return waiting("WaitingForCluster", "No Cluster uses this, so there is no token to look up server types with.");
  const connection = await connect(context, hetznerCluster);
  if (connection.state !== "ready") return connection;

  const { spec } = object.spec.template;
  const domains = context.caches.clusterOf(object)?.status?.failureDomains?.map(({ name }) => name) ?? [];
  const locations = [...domains, ...(spec.fallbackLocations ?? [])];
  const choose = (types: readonly ServerType[]): ServerType[] =>
    choicesOf(spec, types, locations, context.clock.wallTime());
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
