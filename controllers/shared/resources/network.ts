import type { ResourceRef } from "../../../api/v1beta2/index.ts";
import { privateIP } from "../../../hetzner/addresses.ts";
import type { Network, Subnet } from "../../../hetzner/wire.ts";
import { ready, stalled, waiting } from "../../../runtime/index.ts";
import type { Access } from "../access/index.ts";
import { describeReference, type Result } from "../conditions/index.ts";
import { annotation, isManagedElsewhere, STATE } from "../objects/index.ts";
import { cachedLoadBalancer } from "./load-balancer.ts";
import { labelsFor, type LookupScope } from "./scope.ts";

/** Where a cluster's servers and load balancers join its network. */
export interface Attachment {
  readonly network: Network;
  readonly zone: string;
  /** Set when the network has several subnets. A create cannot choose one, so the attachment is a step of its own. */
  readonly range: string | undefined;
}

/** The network that the user brought. The owner of a managed-by cluster may name it in the status. */
function suppliedNetworkRef({ hetznerCluster: cluster }: Access): ResourceRef | undefined {
  const id = isManagedElsewhere(cluster)
    ? cluster.status?.networkStatus?.id
    : Number(annotation(cluster, STATE.sharedNetwork));
  return cluster.spec.hcloudNetwork?.existing ?? (id ? { id } : undefined);
}

/** The cluster's network. Undefined when it has none, and while our own does not exist. */
export async function findNetwork(scope: LookupScope): Promise<Result<Network | undefined>> {
  const { project, caller } = scope;
  if (!scope.hetznerCluster.spec.hcloudNetwork?.enabled) return ready(undefined);
  const ref = suppliedNetworkRef(scope);
  await project.networks.load(caller);
  if (!ref) return ready(project.networks.owned(labelsFor(scope, "network"))[0]);
  const network = await project.networks.resolve(ref, caller);
  if (network) return ready(network);
  return stalled(
    "NetworkNotFound",
    `The project has no network ${describeReference(ref)}. Create it, or correct spec.hcloudNetwork.existing.`,
    scope.missingRetryMs,
  );
}

export function cloudSubnets(network: Network): Subnet[] {
  return network.subnets.filter((subnet) => subnet.type !== "vswitch");
}

/** A network's only subnet serves whatever its range. */
export function attachmentSubnet(network: Network, wanted: string | undefined): Subnet | undefined {
  const subnets = cloudSubnets(network);
  return subnets.length === 1 ? subnets[0] : subnets.find((each) => each.ip_range === wanted);
}

export function attachmentIn(scope: LookupScope, network: Network): Result<Attachment> {
  const wanted = scope.hetznerCluster.spec.hcloudNetwork?.subnetCidrBlock;
  const subnets = cloudSubnets(network);
  const subnet = attachmentSubnet(network, wanted);
  if (subnet)
    return ready({ network, zone: subnet.network_zone, range: subnets.length > 1 ? subnet.ip_range : undefined });
  const has = subnets.map((each) => each.ip_range).join(", ") || "none";
  return stalled(
    "SubnetNotFound",
    `Network ${network.id} has no subnet ${wanted} (it has ${has}). Add it, or set spec.hcloudNetwork.createSubnet.`,
    scope.missingRetryMs,
  );
}

/** Where new members join. Undefined for a cluster without a network. */
export async function findAttachment(scope: LookupScope): Promise<Result<Attachment | undefined>> {
  const found = await findNetwork(scope);
  if (found.state !== "ready") return found;
  if (found.status && (await endpointIsOutside(scope, found.status)))
    return waiting("WaitingForCluster", "The API load balancer must take its address in the network first.", 10_000);
  if (found.status) return attachmentIn(scope, found.status);
  if (!scope.hetznerCluster.spec.hcloudNetwork?.enabled) return ready(undefined);
  return isManagedElsewhere(scope.hetznerCluster)
    ? stalled(
        "NetworkNotFound",
        "caphz creates no network for a managed-by cluster. Name one in spec.hcloudNetwork.existing.",
      )
    : waiting("WaitingForCluster", "The cluster's network does not exist yet.", 5000);
}

/** In a network that was made again, a server that joins first would be given the private endpoint's address. */
async function endpointIsOutside(scope: LookupScope, network: Network): Promise<boolean> {
  if (scope.hetznerCluster.spec.controlPlaneLoadBalancer?.addressType !== "Private") return false;
  await scope.project.loadBalancers.load(scope.caller);
  const balancer = cachedLoadBalancer(scope);
  return balancer !== undefined && privateIP(balancer, network.id) === undefined;
}
