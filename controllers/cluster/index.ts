import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { LABEL } from "../../hetzner/ownership.ts";
import type { Resource } from "../../hetzner/wire.ts";
import { Controller, keyOf, type KubeObject } from "../../runtime/index.ts";
import { isStray, watchDepartures } from "../orphans/strays.ts";
import { BY } from "../shared/caches.ts";
import { differs, isNews } from "../shared/changes.ts";
import type { Context } from "../shared/context.ts";
import { hetznerClusters, MACHINE_KINDS } from "../shared/kinds.ts";
import { CLOUD_BACKOFF, reconcileObject, type Reconciler } from "../shared/loop.ts";
import { clusterKeyOf, isControlPlane, isDeleting, isManagedElsewhere } from "../shared/state.ts";
import type { Supervisor } from "../workload/hosted/supervisor.ts";
import { applyCluster } from "./apply.ts";
import { reportHealth } from "./open.ts";
import { removeCluster } from "./remove.ts";

/** Lets a burst of deleted workers cause one look for placement groups that have emptied. */
const AFTER_WORKERS_MS = 10_000;
/** Lets a burst of new workers cause one write of the servers that the status lists. */
const AFTER_BOOTS_MS = 2000;

export function clusterController(context: Context, supervisor: Supervisor): Controller {
  const informer = context.caches.hetznerClusters;
  const hasDeparted = watchDepartures(context.caches);
  const reconciler: Reconciler<HetznerCluster> = {
    resource: hetznerClusters,
    informer,
    apply: async (pass) => {
      const outcome = await applyCluster(pass);
      reportHealth(pass);
      const hosted = supervisor.outcomeOf(keyOf(pass.object));
      if (hosted === "off") pass.removeCondition("CloudControllerReady");
      else if (hosted) pass.report("CloudControllerReady", hosted);
      return outcome;
    },
    remove: async (pass) => {
      // Nothing may create a load balancer behind the teardown's back.
      await supervisor.stop(keyOf(pass.object));
      pass.removeCondition("CloudControllerReady");
      const outcome = await pass.attempt(() => removeCluster(pass, hasDeparted));
      reportHealth(pass);
      return outcome;
    },
  };
  const controller = new Controller({
    ...context,
    name: "hetznercluster",
    backoff: CLOUD_BACKOFF,
    concurrency: context.options.clusterConcurrency,
    resync: { periodMs: context.options.syncPeriodMs, keys: () => informer.keys() },
    reconcile: async (key, signal) => {
      const object = informer.get(key);
      return object && !isManagedElsewhere(object) ? reconcileObject(context, reconciler, key, signal) : {};
    },
  });
  supervisor.onChange((key) => controller.enqueue(key));
  watchKubernetes(context, controller);
  watchHetzner(context, controller);
  return controller;
}

function watchKubernetes({ caches, credentials }: Context, controller: Controller): void {
  const wakeClusterOf = (object: KubeObject, delayMs = 0): void => {
    const cluster = caches.hetznerClusterOf(clusterKeyOf(object));
    if (cluster) controller.enqueueAfter(keyOf(cluster), delayMs);
  };
  caches.hetznerClusters.onChange((change) => {
    if (isNews(change)) controller.enqueue(change.key);
  });
  caches.clusters.onChange((change) => {
    if (!differs(change, (cluster) => [cluster.spec, isDeleting(cluster)])) return;
    for (const key of caches.hetznerClusters.keysByIndex(BY.cluster, change.key)) controller.enqueue(key);
  });
  caches.machines.onChange(({ object, previous }) => {
    if (isControlPlane(object) && isDeleting(object) && !isDeleting(previous)) wakeClusterOf(object);
  });
  for (const kind of MACHINE_KINDS) {
    caches.infraMachines[kind].onChange((change) => {
      const { type, object } = change;
      if (type === "deleted")
        wakeClusterOf(object, isDeleting(caches.hetznerClusterOf(clusterKeyOf(object))) ? 500 : AFTER_WORKERS_MS);
      else if (isControlPlane(object) && isNews(change)) wakeClusterOf(object);
      else if (object.spec.providerID !== change.previous?.spec.providerID) wakeClusterOf(object, AFTER_BOOTS_MS);
    });
  }
  credentials.onChange((cluster) => controller.enqueue(keyOf(cluster)));
}

function watchHetzner({ caches, projects }: Context, controller: Controller): void {
  const wakeOwner = ({ labels }: Resource): void => {
    const id = labels[LABEL.clusterID] ?? labels[LABEL.usedBy] ?? "";
    for (const key of caches.hetznerClusters.keysByIndex(BY.clusterID, id)) controller.enqueue(key);
  };
  projects.subscribe((event, project) => {
    if (event.type === "read") return;
    const shared = event.type === "changed" && ["network", "firewall", "load_balancer"].includes(event.kind);
    // Any cluster of the project may have named a resource that no cluster owns.
    if (event.type === "health" || (shared && !event.resource.labels[LABEL.clusterID])) {
      for (const key of projects.holdersOf(project)) controller.enqueue(key);
    } else if (!["worker", "service-load-balancer"].includes(event.resource.labels[LABEL.role] ?? ""))
      wakeOwner(event.resource);
    else if (event.kind === "server" && isStray(caches, event.resource)) wakeOwner(event.resource);
  });
}
