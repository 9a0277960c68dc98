import type { HetznerMachine } from "../../api/v1beta2/index.ts";
import { privateIP } from "../../hetzner/addresses.ts";
import type { WantedTarget } from "../../hetzner/load-balancer-changes.ts";
import type { LoadBalancer, LoadBalancerTarget } from "../../hetzner/wire.ts";
import { labelsOf } from "../shared/access/index.ts";
import { isDeleting } from "../shared/objects/index.ts";
import { changeLoadBalancer, type ClusterScope } from "../shared/resources/index.ts";

const HEALTH_RECHECK_MS = 10_000;

export interface Api {
  readonly listenPort: number;
  readonly networkID: number | undefined;
  readonly controlPlanes: readonly HetznerMachine[];
}

/**
 * Control planes become targets once they run with their network, and stop being targets when their Machine goes.
 * Returns the names of those that the load balancer has no way to reach.
 */
export async function reconcileTargets(scope: ClusterScope, loadBalancerID: number, api: Api): Promise<string[]> {
  const { project, caller, reconciliation } = scope;
  const { caches } = reconciliation.context;
  let balancer = project.loadBalancers.get(loadBalancerID);
  if (!balancer || isDeleting(caches.clusterOf(reconciliation.object))) return [];
  const privately = privateIP(balancer, api.networkID) !== undefined;
  const targets: WantedTarget[] = [];
  const leaving = new Set<number>();
  const unreachable: string[] = [];
  for (const machine of api.controlPlanes) {
    for (const server of project.servers.owned(labelsOf(scope.identity, machine))) {
      const isTarget = balancer.targets.some((target) => target.server?.id === server.id);
      if (isDeleting(machine) || isDeleting(caches.machineOf(machine))) {
        if (isTarget) leaving.add(server.id);
      } else if (!isTarget && server.status === "running") {
        if (privately ? privateIP(server, api.networkID) : server.public_net.ipv4)
          targets.push({ type: "server", server: { id: server.id }, use_private_ip: privately });
        else if (!privately) unreachable.push(server.name);
      }
    }
  }
  if (leaving.size > 0) balancer = await project.loadBalancers.read(loadBalancerID, caller);
  if (!balancer) return [];
  const removable = removableTargets(balancer, leaving, api.listenPort);
  if (removable.size < leaving.size) reconciliation.requeueAfter(HEALTH_RECHECK_MS);
  const keepTarget = (target: LoadBalancerTarget): boolean => !removable.has(target.server?.id ?? 0);
  await changeLoadBalancer(scope, balancer, { targets, keepTarget });
  return unreachable.toSorted();
}

/** Which of the leaving servers can go now: all once another target is healthy, and until then only unhealthy ones. */
export function removableTargets(
  balancer: Pick<LoadBalancer, "targets">,
  leaving: ReadonlySet<number>,
  listenPort: number,
): Set<number> {
  const targets = balancer.targets.flatMap((target) => target.targets ?? [target]);
  const health = (target: LoadBalancerTarget): string | undefined =>
    target.health_status?.find((each) => each.listen_port === listenPort)?.status;
  const staying = targets.filter((target) => !leaving.has(target.server?.id ?? 0));
  if (staying.some((target) => health(target) === "healthy")) return new Set(leaving);
  const useless = targets.filter((target) => staying.length > 0 && health(target) === "unhealthy");
  return new Set(useless.flatMap((target) => target.server?.id ?? []).filter((id) => leaving.has(id)));
}
