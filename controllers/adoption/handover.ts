/** What adoption and release both work with. */
import type { HetznerCluster, HetznerMachine } from "../../api/v1beta2/index.ts";
import type { Caller } from "../../hetzner/budget.ts";
import { callerFor } from "../shared/access.ts";
import { BY } from "../shared/caches.ts";
import { infraMachines } from "../shared/kinds.ts";
import { Pass } from "../shared/pass.ts";
import { clusterKeyOf } from "../shared/state.ts";

export type ClusterPass = Pass<HetznerCluster>;

export function machinesOf({ context, object }: ClusterPass): HetznerMachine[] {
  return context.caches.infraMachines.HCloudMachine.byIndex(BY.cluster, clusterKeyOf(object) ?? "");
}

/** A pass over the machine as the cache has it now, since Cluster API keeps writing to it. */
export function passOver({ context, signal }: ClusterPass, machine: HetznerMachine): Pass<HetznerMachine> {
  const informer = context.caches.infraMachines.HCloudMachine;
  const latest = informer.get(`${machine.metadata.namespace}/${machine.metadata.name}`);
  const object = latest && latest.metadata.uid === machine.metadata.uid ? latest : machine;
  return new Pass(context, { resource: infraMachines("HCloudMachine"), informer }, object, signal);
}

/** Waits for the budget behind other clusters' control planes and deletions. It has workers of its own to hold up. */
export function patientCaller({ object, signal }: ClusterPass): Caller {
  return { ...callerFor(object, "create", signal), patient: true };
}
