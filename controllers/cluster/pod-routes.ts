import { ready } from "../../runtime/index.ts";
import type { Result } from "../shared/reasons.ts";
import { removePodRoutes } from "../workload/route/ownership.ts";
import { findNetwork } from "./lookup.ts";
import type { ClusterScope } from "./scope.ts";

/** Takes the cluster's Pod routes out of a network that outlives it. This needs no workload API. */
export async function removeRoutes(scope: ClusterScope): Promise<Result> {
  const { project, caller, spec, pass } = scope;
  if (!spec.cloudController?.route?.enabled) return ready();
  const network = await findNetwork(scope);
  const podCIDRs = pass.context.caches.clusterOf(pass.object)?.spec?.clusterNetwork?.pods?.cidrBlocks;
  if (network.state === "ready" && network.status && podCIDRs) {
    await removePodRoutes(project, network.status.id, podCIDRs, caller);
  }
  return ready();
}
