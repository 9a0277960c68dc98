import type { HetznerMachine } from "../../api/v1beta2/index.ts";
import { LABEL } from "../../hetzner/ownership.ts";
import { type Change, Controller, keyOf, type KubeObject } from "../../runtime/index.ts";
import { BY } from "../shared/caches.ts";
import { differs, isNews } from "../shared/changes.ts";
import type { Context } from "../shared/context.ts";
import { infraMachines, type MachineKind } from "../shared/kinds.ts";
import { CLOUD_BACKOFF, reconcileObject, type Reconciler } from "../shared/loop.ts";
import { clusterKeyOf, isControlPlane, isDeleting } from "../shared/state.ts";
import { Abandoned } from "./abandoned.ts";
import { applyMachine } from "./apply.ts";
import { originOf } from "./origin.ts";
import { removeMachine } from "./remove.ts";
import type { Memory } from "./scope.ts";

const ASSEMBLY_MS = 5000;

/** Reconciles HetznerMachines, or the same thing under CAPH's name. */
export function machineController(context: Context, kind: MachineKind): Controller {
  const informer = context.caches.infraMachines[kind];
  const memories = new Map<string | undefined, Memory>();
  const memoryOf = ({ metadata }: KubeObject): Memory => {
    const memory = memories.get(metadata.uid) ?? { failedStarts: 0 };
    memories.set(metadata.uid, memory);
    return memory;
  };
  const abandoned = new Abandoned(context, kind);
  const reconciler: Reconciler<HetznerMachine> = {
    resource: infraMachines(kind),
    informer,
    apply: (pass) => applyMachine(pass, memoryOf(pass.object)),
    remove: (pass) => removeMachine(pass, memoryOf(pass.object)),
  };
  const controller = new Controller({
    ...context,
    name: kind.toLowerCase(),
    backoff: CLOUD_BACKOFF,
    concurrency: context.options.machineConcurrency,
    urgentConcurrency: 3,
    priority: (key) => (isControlPlane(informer.get(key)) ? 1 : 0),
    lane: (key) => clusterKeyOf(informer.get(key) ?? { metadata: { name: "" } }) ?? "",
    resync: { periodMs: context.options.syncPeriodMs, keys: () => informer.keys() },
    reconcile: async (key, signal) => {
      if (!informer.get(key)) return abandoned.sweep(key, signal);
      const requeueAfterMs = assemblyMs(context, informer.get(key));
      return requeueAfterMs > 0 ? { requeueAfterMs } : reconcileObject(context, reconciler, key, signal);
    },
  });
  informer.onChange((change) => {
    if (abandoned.note(change)) controller.enqueue(change.key);
    if (change.type === "deleted") memories.delete(change.object.metadata.uid);
    else if (isNews(change)) controller.enqueue(change.key);
  });
  watchOwners(context, kind, controller);
  context.projects.subscribe((event) => {
    const ownerKey =
      event.type === "read"
        ? event.ownerKey
        : event.type === "changed" && event.kind === "server"
          ? event.resource.labels[LABEL.ownerKey]
          : undefined;
    for (const key of informer.keysByIndex(BY.ownerKey, ownerKey ?? "")) controller.enqueue(key);
  });
  return controller;
}

/** How much longer a new machine may wait for its owner and bootstrap data before that is worth a status write. */
function assemblyMs({ caches, clock }: Context, machine: HetznerMachine | undefined): number {
  if (!machine || machine.status || machine.metadata.finalizers || machine.spec.providerID) return 0;
  if (originOf(caches, machine).state === "ready") return 0;
  return Math.min(ASSEMBLY_MS, Date.parse(machine.metadata.creationTimestamp ?? "") + ASSEMBLY_MS - clock.now());
}

/** Wakes machines only for what they read of their owners, so that the work for an event does not grow with their number. */
function watchOwners({ caches, credentials }: Context, kind: MachineKind, controller: Controller): void {
  const wakeCluster = (clusterKey: string | undefined): void => {
    for (const key of caches.infraMachines[kind].keysByIndex(BY.cluster, clusterKey ?? "")) controller.enqueue(key);
  };
  const wakeClusterOn =
    <T extends KubeObject>(read: (object: T) => unknown) =>
    (change: Change<T>) => {
      if (differs(change, read)) wakeCluster(clusterKeyOf(change.object));
    };
  caches.machines.onChange((change) => {
    const { metadata, spec } = change.object;
    if (
      spec.infrastructureRef.kind !== kind ||
      !differs(change, (machine) => [machine.spec.bootstrap, machine.spec.failureDomain])
    )
      return;
    controller.enqueue(keyOf({ namespace: metadata.namespace, name: spec.infrastructureRef.name }));
  });
  caches.clusters.onChange((change) => {
    if (
      differs(change, (cluster) => [
        cluster.spec?.paused,
        cluster.status?.initialization?.infrastructureProvisioned,
        cluster.status?.failureDomains,
        isDeleting(cluster),
      ])
    )
      wakeCluster(change.key);
  });
  caches.hetznerClusters.onChange(
    wakeClusterOn(({ spec, metadata, status }) => [
      spec,
      metadata.annotations,
      status?.networkStatus?.id,
      status?.firewalls,
    ]),
  );
  caches.pools?.machinePools.onChange(wakeClusterOn((pool) => pool.spec.template.spec.bootstrap));
  caches.pools?.hetznerMachinePools.onChange(wakeClusterOn((pool) => pool.metadata.ownerReferences));
  credentials.onChange((cluster) => wakeCluster(clusterKeyOf(cluster)));
}
