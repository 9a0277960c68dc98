import { privateIP } from "../../hetzner/addresses.ts";
import { clusterLabels, resourceName } from "../../hetzner/ownership.ts";
import type { Network } from "../../hetzner/wire.ts";
import { overlap, parseRange } from "../../lib/ip-range.ts";
import { ready } from "../../runtime/index.ts";
import type { Result } from "../shared/conditions/index.ts";
import {
  attachmentIn,
  type ClusterScope,
  createForCluster,
  findNetwork,
  labelsFor,
  recordAdditions,
} from "../shared/resources/index.ts";
import { recordPodRoutes } from "./pod-routes.ts";

export async function reconcileNetwork(scope: ClusterScope): Promise<Result<unknown>> {
  const { project, caller, reconciliation } = scope;
  const spec = scope.spec.hcloudNetwork;
  if (!spec?.enabled) return ready(undefined);
  const found = await findNetwork(scope);
  if (found.state !== "ready") return found;
  const subnet = { type: "cloud", ip_range: spec.subnetCidrBlock, network_zone: spec.networkZone };
  let network = found.status;
  if (!network) {
    const labels = labelsFor(scope, "network");
    const request = { name: resourceName(scope.identity), ip_range: spec.cidrBlock, subnets: [subnet], labels };
    network = await createForCluster(scope, project.networks, request);
  }
  const lacksSubnet = (current: Network | undefined): boolean =>
    current?.subnets.every((each) => each.ip_range !== subnet.ip_range) ?? false;
  // The fresh read keeps a subnet that the user has just added from being recorded as ours.
  if (
    (!spec.existing || spec.createSubnet) &&
    lacksSubnet(network) &&
    lacksSubnet(await project.networks.read(network.id, caller))
  ) {
    if (spec.existing) await recordAdditions(scope, { subnet: { network: network.id, range: subnet.ip_range } });
    await project.networks.act(network.id, "add_subnet", subnet, caller);
  }
  network = project.networks.get(network.id) ?? network;
  reconciliation.status.networkStatus = { id: network.id, attachedServers: attachedTo(scope, network) };
  await recordPodRoutes(scope, network);
  warnOfOverlap(scope, subnet.ip_range, network);
  return attachmentIn(scope, network);
}

function attachedTo({ project: { servers }, identity }: ClusterScope, network: Network): number[] {
  const ours = servers.owned(clusterLabels(identity)).filter((server) => privateIP(server, network.id));
  return servers.currentMembers(
    network.servers,
    ours.map(({ id }) => id),
  );
}

/** The webhook cannot see the Cluster, so its ranges are compared here. */
function warnOfOverlap({ reconciliation }: ClusterScope, range: string, network: Network): void {
  const { pods, services } = reconciliation.context.caches.clusterOf(reconciliation.object)?.spec?.clusterNetwork ?? {};
  const inUse = network.subnets.some((subnet) => subnet.ip_range === range);
  const clash = [...(pods?.cidrBlocks ?? []), ...(services?.cidrBlocks ?? [])].find(
    (block) => inUse && overlap(parseRange(block), parseRange(range)),
  );
  if (!clash) return reconciliation.conditions.remove("RangesDistinct");
  const message = `The Cluster's range ${clash} overlaps the servers' subnet ${range}. Choose another in spec.clusterNetwork.`;
  reconciliation.conditions.set("RangesDistinct", "False", "RangeOverlap", message);
}
