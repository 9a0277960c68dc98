import ipaddr from "ipaddr.js";
import { privateIP } from "../../hetzner/addresses.ts";
import { clusterLabels, resourceName } from "../../hetzner/ownership.ts";
import type { Network } from "../../hetzner/wire.ts";
import { ready } from "../../runtime/index.ts";
import type { Result } from "../shared/reasons.ts";
import { type Attachment, attachmentIn, findNetwork, labelsFor } from "./lookup.ts";
import { announced, type ClusterScope, extraLabels, recordAdditions } from "./scope.ts";

export async function reconcileNetwork(scope: ClusterScope): Promise<Result<Attachment | undefined>> {
  const { project, caller, pass } = scope;
  const spec = scope.spec.hcloudNetwork;
  if (!spec?.enabled) return ready(undefined);
  const found = await findNetwork(scope);
  if (found.state !== "ready") return found;
  const subnet = { type: "cloud", ip_range: spec.subnetCidrBlock, network_zone: spec.networkZone };
  let network = found.status;
  if (!network) {
    const labels = { ...extraLabels(scope), ...labelsFor(scope, "network") };
    const request = { name: resourceName(scope.identity), ip_range: spec.cidrBlock, subnets: [subnet], labels };
    network = await announced(scope, () => project.networks.create(request, caller));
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
  pass.status.networkStatus = { id: network.id, attachedServers: attachedTo(scope, network) };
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
function warnOfOverlap({ pass }: ClusterScope, range: string, network: Network): void {
  const { pods, services } = pass.context.caches.clusterOf(pass.object)?.spec?.clusterNetwork ?? {};
  const inUse = network.subnets.some((subnet) => subnet.ip_range === range);
  const clash = [...(pods?.cidrBlocks ?? []), ...(services?.cidrBlocks ?? [])].find(
    (block) => inUse && overlaps(block, range),
  );
  if (!clash) return pass.removeCondition("RangesDistinct");
  const message = `The Cluster's range ${clash} overlaps the servers' subnet ${range}. Choose another in spec.clusterNetwork.`;
  pass.setCondition("RangesDistinct", "False", "RangeOverlap", message);
}

function overlaps(a: string, b: string): boolean {
  if (![a, b].every((cidr) => ipaddr.IPv4.isValidCIDRFourPartDecimal(cidr))) return false;
  const [[first, firstBits], [second, secondBits]] = [ipaddr.IPv4.parseCIDR(a), ipaddr.IPv4.parseCIDR(b)];
  return first.match(second, Math.min(firstBits, secondBits));
}
