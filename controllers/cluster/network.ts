import { quote } from "../../api/finding.ts";
import type { NetworkSpec } from "../../api/v1beta2/index.ts";
import { locationsIn, networkZoneOf } from "../../api/zones.ts";
import { privateIP } from "../../hetzner/addresses.ts";
import { clusterLabels, resourceName } from "../../hetzner/ownership.ts";
import type { Network, Subnet } from "../../hetzner/wire.ts";
import { isSameRange, overlap, parseRange } from "../../lib/ip-range.ts";
import { ready, stalled } from "../../runtime/index.ts";
import type { Result } from "../shared/conditions/index.ts";
import { hasAnnotation, hasWorked, STATE } from "../shared/objects/index.ts";
import {
  additionsOf,
  attachmentIn,
  type ClusterScope,
  createForCluster,
  findNetwork,
  labelsFor,
  recordAdditions,
  subnetOf,
} from "../shared/resources/index.ts";
import { recordPodRoutes } from "./pod-routes.ts";
import { knownLocations } from "./references.ts";
import { removeSubnet } from "./restore-network.ts";

export async function reconcileNetwork(scope: ClusterScope): Promise<Result<unknown>> {
  const { project, reconciliation } = scope;
  const spec = scope.spec.hcloudNetwork;
  if (!spec?.enabled) return ready();
  if (!hasWorked(reconciliation.object)) await undoCorrected(scope, spec);
  const found = await findNetwork(scope);
  if (found.state !== "ready") return found;
  const made = found.status ? ready(found.status) : await createNetwork(scope, spec);
  if (made.state !== "ready") return made;
  const added = !spec.existing || spec.createSubnet ? await addSubnet(scope, spec, made.status) : ready();
  if (added.state !== "ready") return added;
  const network = project.networks.get(made.status.id) ?? made.status;
  reconciliation.status.networkStatus = { id: network.id, attachedServers: attachedTo(scope, network) };
  await recordPodRoutes(scope, network);
  const attachment = attachmentIn(scope, network);
  if (attachment.state !== "ready") return attachment;
  const { subnet } = attachment.status;
  if (subnet !== spec.subnetCidrBlock || hasAnnotation(reconciliation.object, STATE.subnet))
    await reconciliation.store({ annotations: { [STATE.subnet]: subnet === spec.subnetCidrBlock ? "" : subnet } });
  warnOfOverlap(scope, subnet);
  return attachment;
}

/** The subnet that the spec asks for. It is not made in a zone where the cluster could have no server. */
async function wantedSubnet(scope: ClusterScope, spec: NetworkSpec): Promise<Result<Subnet>> {
  const locations = await knownLocations(scope);
  const zoneOf = (name: string): string | undefined => locations.find((each) => each.name === name)?.network_zone;
  const zone = networkZoneOf(scope.spec, zoneOf);
  const zones = locationsIn(scope.spec).flatMap(({ name }) => zoneOf(name) ?? []);
  if (zones.length === 0 || zones.includes(zone))
    return ready({ type: "cloud", ip_range: spec.subnetCidrBlock, network_zone: zone });
  const message = `spec.hcloudNetwork.networkZone is ${quote(zone)}, but the cluster's locations are in ${zones[0]}. Correct one of them.`;
  return stalled("ReferenceNotFound", message, scope.missingRetryMs);
}

async function createNetwork(scope: ClusterScope, spec: NetworkSpec): Promise<Result<Network>> {
  const subnet = await wantedSubnet(scope, spec);
  if (subnet.state !== "ready") return subnet;
  const [name, labels] = [resourceName(scope.identity), labelsFor(scope, "network")];
  const request = { name, ip_range: spec.cidrBlock, subnets: [subnet.status], labels };
  return ready(await createForCluster(scope, scope.project.networks, request));
}

async function addSubnet(scope: ClusterScope, spec: NetworkSpec, network: Network): Promise<Result> {
  const { project, caller } = scope;
  const lacksSubnet = (current: Network | undefined): boolean =>
    current !== undefined && !subnetOf(current, spec.subnetCidrBlock);
  // The fresh read keeps a subnet that the user has just added from being recorded as ours.
  if (!lacksSubnet(network) || !lacksSubnet(await project.networks.read(network.id, caller))) return ready();
  const subnet = await wantedSubnet(scope, spec);
  if (subnet.state !== "ready") return subnet;
  if (spec.existing) await recordAdditions(scope, { subnet: { network: network.id, range: spec.subnetCidrBlock } });
  await project.networks.act(network.id, "add_subnet", subnet.status, caller);
  return ready();
}

/** Before a cluster has worked, its network's fields can be corrected. What was made for the old values goes, if it is empty. */
async function undoCorrected(scope: ClusterScope, spec: NetworkSpec): Promise<void> {
  const { project, caller, reconciliation } = scope;
  const added = additionsOf(reconciliation.object).subnet;
  if (!hasAnnotation(reconciliation.object, STATE.created) && !added) return;
  const [found, wanted] = [await findNetwork(scope), await wantedSubnet(scope, spec)];
  if (found.state !== "ready" || wanted.state !== "ready") return;
  const { ip_range: range, network_zone: zone } = wanted.status;
  const inWrongZone = (network: Network | undefined): boolean =>
    network !== undefined && (subnetOf(network, range)?.network_zone ?? zone) !== zone;
  if (added && (added.network !== found.status?.id || added.range !== range || inWrongZone(found.status)))
    await removeSubnet(scope);
  for (const own of project.networks.owned(labelsFor(scope, "network"))) {
    const sameRange = isSameRange(own.ip_range, spec.cidrBlock);
    const isWanted = !spec.existing && sameRange && subnetOf(own, range) && !inWrongZone(own);
    const fresh = isWanted || own.protection?.delete ? undefined : await project.networks.read(own.id, caller);
    if (fresh?.servers.length === 0 && !fresh.load_balancers?.length) await project.networks.delete(own.id, caller);
  }
}

function attachedTo({ project: { servers }, identity }: ClusterScope, network: Network): number[] {
  const ours = servers.owned(clusterLabels(identity)).filter((server) => privateIP(server, network.id));
  return servers.currentMembers(
    network.servers,
    ours.map(({ id }) => id),
  );
}

/** The webhook cannot see the Cluster, so its ranges are compared here. */
function warnOfOverlap({ reconciliation }: ClusterScope, range: string): void {
  const { pods, services } = reconciliation.context.caches.clusterOf(reconciliation.object)?.spec?.clusterNetwork ?? {};
  const clash = [...(pods?.cidrBlocks ?? []), ...(services?.cidrBlocks ?? [])].find((block) =>
    overlap(parseRange(block), parseRange(range)),
  );
  if (!clash) return reconciliation.conditions.remove("RangesDistinct");
  const message = `The Cluster's range ${clash} overlaps the servers' subnet ${range}. Choose another in spec.clusterNetwork.`;
  reconciliation.conditions.set("RangesDistinct", "False", "RangeOverlap", message);
}
