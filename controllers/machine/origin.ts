import type { HetznerMachine } from "../../api/v1beta2/index.ts";
import { keyOf, type KubeObject, ready, type Resource, waiting } from "../../runtime/index.ts";
import type { Caches } from "../shared/caches.ts";
import { hetznerMachinePools, type MachinePool, machinePools, ownerName } from "../shared/kinds.ts";
import type { Result } from "../shared/reasons.ts";
import { annotation, clusterNameOf, FAILURE_DOMAIN_ANNOTATION, isControlPlane, isDeleting } from "../shared/state.ts";
import type { Placement } from "./choice.ts";

/** What Cluster API asks of a machine. */
export interface Origin {
  readonly bootstrapSecret: string;
  readonly placement: Placement;
}

/** Ready when every precondition of the contract for creating a server holds. */
export function originOf(caches: Caches, machine: HetznerMachine): Result<Origin> {
  const pool = poolOf(caches, machine);
  const owner = caches.machineOf(machine);
  if (!pool && !owner)
    return waiting("WaitingForMachine", "No Machine owns this object. Name it in a Machine's spec.infrastructureRef.");
  if (!pool && owner?.spec.infrastructureRef.name !== machine.metadata.name)
    return waiting(
      "WaitingForMachine",
      "The Machine that owns this object names another in its spec.infrastructureRef.",
    );
  const cluster = caches.clusterOf(machine);
  if (isDeleting(owner) || isDeleting(pool) || isDeleting(cluster))
    return waiting("Deleting", "No server is created, as the machine is about to be deleted.");
  if (!cluster?.status?.initialization?.infrastructureProvisioned)
    return waiting(
      "WaitingForCluster",
      `The infrastructure of Cluster ${clusterNameOf(machine)} is not provisioned yet.`,
    );
  const bootstrapSecret = (pool?.spec.template.spec ?? owner?.spec)?.bootstrap?.dataSecretName;
  if (!bootstrapSecret)
    return waiting("WaitingForBootstrapData", "The bootstrap provider has not written the data yet.");
  const suitable = (cluster.status.failureDomains ?? []).filter(
    (domain) => domain.controlPlane || !isControlPlane(machine),
  );
  const regions = caches.hetznerClusterOf(keyOf(cluster))?.spec.controlPlaneRegions ?? [];
  return ready({
    bootstrapSecret,
    placement: {
      failureDomain: owner?.spec.failureDomain || annotation(machine, FAILURE_DOMAIN_ANNOTATION),
      domains: suitable.length > 0 ? suitable.map(({ name }) => name) : regions,
      fallbackLocations: machine.spec.fallbackLocations ?? [],
    },
  });
}

function poolOf({ pools }: Caches, machine: HetznerMachine): MachinePool | undefined {
  const ownerKey = (object: KubeObject, resource: Resource): string =>
    `${machine.metadata.namespace}/${ownerName(object, resource) ?? ""}`;
  const infraPool = pools?.hetznerMachinePools.get(ownerKey(machine, hetznerMachinePools));
  return infraPool && pools?.machinePools.get(ownerKey(infraPool, machinePools));
}
