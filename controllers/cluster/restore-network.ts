/** What a deleted cluster takes out of a network that outlives it. This needs no workload API. */
import { removePodRoutes } from "../../cloud-controller/route/ownership.ts";
import { hasCode } from "../../hetzner/errors.ts";
import { msSince } from "../../lib/clock.ts";
import { ready, waiting } from "../../runtime/index.ts";
import type { Result } from "../shared/conditions/index.ts";
import {
  additionsOf,
  type ClusterScope,
  findNetwork,
  IN_USE_RETRY_MS,
  keep,
  recordAdditions,
  RELEASE_RETRY_MS,
  whenUnused,
} from "../shared/resources/index.ts";

export async function removeRoutes(scope: ClusterScope): Promise<Result> {
  const { project, caller, spec, reconciliation } = scope;
  if (!spec.cloudController?.route?.enabled) return ready();
  const network = await findNetwork(scope);
  const podCIDRs = reconciliation.context.caches.clusterOf(reconciliation.object)?.spec?.clusterNetwork?.pods
    ?.cidrBlocks;
  if (network.state === "ready" && network.status && podCIDRs) {
    await removePodRoutes(project, network.status.id, podCIDRs, caller);
  }
  return ready();
}

/** Removes the subnet that we added to the user's network. One that others have come to use stays. */
export async function removeSubnet(scope: ClusterScope): Promise<Result> {
  const { project, caller, reconciliation } = scope;
  const added = additionsOf(reconciliation.object).subnet;
  const network = added && (await project.networks.read(added.network, caller));
  if (!added || !network?.subnets.some((subnet) => subnet.ip_range === added.range)) return ready();
  try {
    await project.networks.act(network.id, "delete_subnet", { ip_range: added.range }, caller);
  } catch (error) {
    if (!hasCode(error, "resource_in_use", "service_error", "invalid_input")) throw error;
    const going = await whenUnused(scope, `subnet ${added.range}`, network.servers);
    if (
      going.state === "waiting" ||
      msSince(reconciliation.context.clock, reconciliation.object.metadata.deletionTimestamp) < IN_USE_RETRY_MS
    ) {
      return waiting("Deleting", `Waiting for Hetzner to release the subnet ${added.range}.`, 3 * RELEASE_RETRY_MS);
    }
    keep(scope, project.networks, network, `it is yours, and its subnet ${added.range} is still in use`);
  }
  await recordAdditions(scope, { subnet: undefined });
  return ready();
}
