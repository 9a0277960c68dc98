import type { HetznerMachine } from "../../api/v1beta2/index.ts";
import { serverIDIn } from "../../hetzner/addresses.ts";
import type { Server } from "../../hetzner/wire.ts";
import { ready } from "../../runtime/index.ts";
import { isCopy } from "../shared/access/index.ts";
import type { Result } from "../shared/conditions/index.ts";
import { BY, Reconciliation } from "../shared/framework/index.ts";
import { clusterKeyOf, isControlPlane, isDeleting } from "../shared/objects/index.ts";
import { cachedLoadBalancer } from "../shared/resources/index.ts";
import { removeServer } from "../shared/server/index.ts";
import { type MachineScope, openMachine } from "./scope.ts";

export async function removeMachine(reconciliation: Reconciliation<HetznerMachine>): Promise<Result> {
  const { context, object } = reconciliation;
  const hetznerCluster = context.caches.hetznerClusterOf(clusterKeyOf(object));
  if (isCopy(object) || (hetznerCluster && isCopy(hetznerCluster))) return ready();
  const opened = await openMachine(reconciliation, "urgent");
  if (opened.state !== "ready") return opened.reason === "ClusterIDInUse" ? ready() : opened;
  return removeServer(opened.status, {
    recordedID: serverIDIn(object.spec.providerID) ?? object.status?.serverID,
    awaitsSuccessor: (server) => awaitsSuccessor(opened.status, server),
  });
}

/** The cluster's reconciler takes a control plane off the load balancer as soon as another one is healthy. */
function awaitsSuccessor(scope: MachineScope, server: Server): boolean {
  const { caches } = scope.reconciliation.context;
  const { object } = scope.reconciliation;
  if (!isControlPlane(object) || isDeleting(caches.clusterOf(object)) || isDeleting(scope.hetznerCluster)) return false;
  const others = caches.infraMachinesBy(BY.controlPlaneOf, clusterKeyOf(object) ?? "");
  const successor = others.some((other) => !isDeleting(other) && !isDeleting(caches.machineOf(other)));
  return successor && cachedLoadBalancer(scope)?.targets.some((target) => target.server?.id === server.id) === true;
}
