/** What adoption and release both work with. */
import type { HetznerCluster, HetznerMachine } from "../../api/v1beta2/index.ts";
import type { Caller } from "../../hetzner/budget.ts";
import { keyOf } from "../../runtime/index.ts";
import { callerFor } from "../shared/access/index.ts";
import { BY, Reconciliation } from "../shared/framework/index.ts";
import { clusterKeyOf } from "../shared/objects/index.ts";

export type ClusterReconciliation = Reconciliation<HetznerCluster>;

export function machinesOf({ context, object }: ClusterReconciliation): HetznerMachine[] {
  return context.caches.infraMachines.HCloudMachine.byIndex(BY.cluster, clusterKeyOf(object) ?? "");
}

/** A reconcile of the machine as the cache has it now, since Cluster API keeps writing to it. */
export function reconciliationOf(
  { context, signal }: ClusterReconciliation,
  machine: HetznerMachine,
): Reconciliation<HetznerMachine> {
  const informer = context.caches.infraMachines.HCloudMachine;
  const latest = informer.get(keyOf(machine));
  const object = latest && latest.metadata.uid === machine.metadata.uid ? latest : machine;
  return new Reconciliation(context, informer, object, signal);
}

/** A handover may wait long for the request budget: it has its own workers, so it holds up no other cluster. */
export function patientCaller({ object, signal }: ClusterReconciliation): Caller {
  return { ...callerFor(object, "create", signal), patient: true };
}
