import type { FirewallRole, ResourceRef } from "../../api/v1beta2/index.ts";
import { privateIP } from "../../hetzner/addresses.ts";
import { LABEL, resourceName, type Role, roleLabels } from "../../hetzner/ownership.ts";
import type { SpreadGroup } from "../../hetzner/spread.ts";
import type { Firewall, Labels, LoadBalancer, Network, Subnet } from "../../hetzner/wire.ts";
import { ready, stalled, waiting } from "../../runtime/index.ts";
import { caphGroupName } from "../adoption/caph.ts";
import { isAdopted } from "../adoption/stage.ts";
import { type Access, labelsOf } from "../shared/access.ts";
import { describeReference } from "../shared/failures.ts";
import type { Result } from "../shared/reasons.ts";
import { annotation, isManagedElsewhere, STATE } from "../shared/state.ts";
import { extraLabels, type LookupScope } from "./scope.ts";

/** Where a cluster's servers and load balancers join its network. */
export interface Attachment {
  readonly network: Network;
  readonly zone: string;
  /** Set when the network has several subnets. A create cannot choose one, so the attachment is a step of its own. */
  readonly range: string | undefined;
}

/** The ownership labels of a resource that belongs to the cluster as a whole. */
export function labelsFor({ identity, hetznerCluster }: Access, role: Role, part?: string): Labels {
  return { ...labelsOf(identity, hetznerCluster), ...roleLabels(role, part) };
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

/** Resolves references to the user's firewalls. `field` is where they stand, for the message. */
export async function resolveFirewalls(
  scope: LookupScope,
  refs: readonly ResourceRef[],
  field: string,
): Promise<Result<Firewall[]>> {
  const firewalls: Firewall[] = [];
  for (const ref of refs) {
    const firewall = await scope.project.firewalls.resolve(ref, scope.caller);
    if (!firewall)
      return stalled(
        "FirewallNotFound",
        `The project has no firewall ${describeReference(ref)}. Create it, or correct ${field}.`,
        scope.missingRetryMs,
      );
    firewalls.push(firewall);
  }
  return ready(firewalls);
}

/** Every firewall that the servers of a role get. */
export async function findFirewalls(scope: LookupScope, role: FirewallRole): Promise<Result<Firewall[]>> {
  const { rules, existing = [] } = scope.hetznerCluster.spec.firewalls?.[role] ?? {};
  const supplied = await resolveFirewalls(scope, existing, `spec.firewalls.${role}.existing of the HetznerCluster`);
  if (supplied.state !== "ready" || !rules) return supplied;
  await scope.project.firewalls.load(scope.caller);
  const [own] = scope.project.firewalls.owned(labelsFor(scope, "firewall", role));
  if (own) return ready([own, ...supplied.status]);
  return isManagedElsewhere(scope.hetznerCluster)
    ? stalled(
        "FirewallNotFound",
        `caphz creates no firewall for a managed-by cluster. Use spec.firewalls.${role}.existing in place of rules.`,
      )
    : waiting("WaitingForCluster", "The cluster's firewall does not exist yet.", 5000);
}

export function spreadGroup(scope: LookupScope, name: string): SpreadGroup {
  const { hetznerCluster, identity } = scope;
  const first = isAdopted(hetznerCluster) ? caphGroupName(hetznerCluster, name) : resourceName(identity, name);
  return {
    labels: labelsFor(scope, "placement-group", name),
    extraLabels: extraLabels(scope),
    // The ordinal follows the ID, where no group's own name can put it.
    nameOf: (ordinal) => (ordinal > 1 ? `${resourceName(identity, name)}-${ordinal}` : first),
  };
}

/** The API load balancer in the cache: our own, or one of the user's that is marked as this cluster's. */
export function cachedLoadBalancer(access: Access): LoadBalancer | undefined {
  const { loadBalancers } = access.project;
  const [own] = loadBalancers.owned(labelsFor(access, "api-load-balancer"));
  return own ?? loadBalancers.all().find(({ labels }) => labels[LABEL.usedBy] === access.identity.id);
}
