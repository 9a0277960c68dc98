/** A Service's load balancer in the cluster's private network. */
import ipaddr from "ipaddr.js";
import { privateIP } from "../../hetzner/addresses.ts";
import { MISS_REFRESH_MS } from "../../hetzner/collection.ts";
import { networkSubject, type WantedNetwork } from "../../hetzner/load-balancer-changes.ts";
import { carries } from "../../hetzner/ownership.ts";
import type { LoadBalancer, Network, Server, Subnet } from "../../hetzner/wire.ts";
import { msSince } from "../../lib/clock.ts";
import { isPrivate, parseAddress, parseRange, within } from "../../lib/ip-range.ts";
import { invalid } from "./annotations.ts";
import { applyChanges } from "./apply.ts";
import { attempt } from "./attempt.ts";
import { isOwned } from "./labels.ts";
import type { PlanScope } from "./scope.ts";
import { ingressOf } from "./services.ts";

/** For this long a load balancer that is not published yet counts as new. */
const NEW_MS = 10 * 60_000;

/** Where the load balancer is to be. With a mistake in the address or the subnet, it stays where it is. */
export async function planNetwork(scope: PlanScope, balancer?: LoadBalancer): Promise<WantedNetwork | undefined> {
  const { networkID: id, options, bad } = scope;
  if (id === undefined) {
    if (options["private-ipv4"]) await attempt(scope, "the address", () => refuseWithoutNetwork("private-ipv4"));
    return undefined;
  }
  const held = bad.has("private-ipv4") || bad.has("private-subnet-ip-range");
  const asked = held ? undefined : await attempt(scope, "the address", () => askedPlace(scope, id, balancer));
  return asked ?? { id, ipRange: await clusterSubnet(scope, id, balancer) };
}

export function refuseWithoutNetwork(annotation: Parameters<typeof invalid>[0]): never {
  throw invalid(annotation, "needs a private network, and the cluster has none.");
}

/** A create cannot choose an address or a subnet, so it names the network only where Hetzner has no choice that matters. */
export async function joinsAtCreate(scope: PlanScope, wanted: WantedNetwork, isPublic: boolean): Promise<boolean> {
  if (wanted.ip !== undefined || wanted.ipRange === undefined) return wanted.ip === undefined;
  const { networks } = scope.project;
  const hasNoOther = (): boolean =>
    subnetsOf(networks.get(wanted.id)).every((each) => each.ip_range === wanted.ipRange);
  await networks.load(scope.call);
  if (!hasNoOther()) return false;
  // The cluster's own network rarely gains a subnet, and `moveIntoRange` sees to a public load balancer if it does.
  const cached = networks.get(wanted.id);
  if (!isPublic || !cached || !carries(cached, scope.labels)) await networks.read(wanted.id, scope.call);
  return hasNoOther();
}

/** A load balancer that is out of the network, as after a change of address that failed, gets its published one back. */
export async function joinNetwork(scope: PlanScope, balancer: LoadBalancer, wanted: WantedNetwork): Promise<string[]> {
  const published = ingressOf(scope.service).find(({ ip = "" }) => isPrivate(parseAddress(ip)))?.ip;
  const former = privateIP(balancer, wanted.id) ?? published;
  const isOutside = (): boolean => scope.project.loadBalancers.get(balancer.id)?.private_net.length === 0;
  const join = (network: WantedNetwork): Promise<string[]> => applyChanges(scope, balancer.id, { network });
  const rejoin = async (): Promise<string[]> => (former && isOutside() ? join({ id: wanted.id, ip: former }) : []);
  const fits = wanted.ip === undefined && (wanted.ipRange === undefined || isIn(former, wanted.ipRange));
  return fits ? [...(await rejoin()), ...(await join(wanted))] : [...(await join(wanted)), ...(await rejoin())];
}

export function isIn(ip: string | undefined, range: string): boolean {
  return within(parseAddress(ip ?? ""), parseRange(range));
}

export function subnetsOf(network: Network | undefined): Subnet[] {
  return network?.subnets.filter(({ type }) => type !== "vswitch") ?? [];
}

/** A change of address starts with leaving the network, so what Hetzner would refuse must be known beforehand. */
async function askedPlace(scope: PlanScope, id: number, balancer?: LoadBalancer): Promise<WantedNetwork> {
  const { "private-ipv4": ip, "private-subnet-ip-range": askedRange } = scope.options;
  const present = balancer && privateIP(balancer, id);
  const moves = ip !== undefined && ip !== present;
  if (moves || (askedRange !== undefined && !isIn(present, askedRange))) {
    await scope.project.networks.load(scope.call, MISS_REFRESH_MS);
    const network = scope.project.networks.get(id);
    if (network) requireInNetwork(network, ip, askedRange);
    if (moves && !scope.waits.heldBack(networkSubject(ip))) await requireFree(scope, id, ip);
  }
  if (ip !== undefined) return { id, ip, ipRange: moves ? askedRange : undefined };
  const ipRange = askedRange ?? (await clusterSubnet(scope, id, balancer));
  // Hetzner chose the subnet of a new load balancer. Nothing relies on its address before that is published.
  const isNew =
    balancer !== undefined &&
    isOwned(scope, balancer, "service-load-balancer") &&
    ingressOf(scope.service).length === 0 &&
    msSince(scope.clock, balancer.created) < NEW_MS;
  return { id, ipRange, moveIntoRange: isNew && ipRange !== undefined };
}

/** It is not looked for once the load balancer has joined and is published. */
async function clusterSubnet(scope: PlanScope, id: number, balancer?: LoadBalancer): Promise<string | undefined> {
  const isSettled = balancer && privateIP(balancer, id) && ingressOf(scope.service).length > 0;
  return isSettled ? undefined : scope.findSubnet?.(scope.call);
}

function requireInNetwork(network: Network, ip: string | undefined, ipRange: string | undefined): void {
  const ranges = subnetsOf(network).map((subnet) => subnet.ip_range);
  if (ipRange !== undefined && !ranges.includes(ipRange))
    throw invalid(
      "private-subnet-ip-range",
      `is ${ipRange}. It must be a subnet of the network: ${ranges.join(", ")}.`,
    );
  if (ip === undefined) return;
  const candidates = ipRange === undefined ? ranges : [ipRange];
  const range = candidates.find((each) => isIn(ip, each));
  if (!range) throw invalid("private-ipv4", `is ${ip}. It must lie in ${candidates.join(" or ")}.`);
  const gateway = ipaddr.IPv4.networkAddressFromCIDR(network.ip_range)
    .toString()
    .replace(/\d+$/, (last) => `${Number(last) + 1}`);
  const ends = [ipaddr.IPv4.networkAddressFromCIDR(range), ipaddr.IPv4.broadcastAddressFromCIDR(range)].map(String);
  if ([gateway, ...ends].includes(ip)) throw invalid("private-ipv4", `is ${ip}, which Hetzner reserves.`);
}

/** Past the inventory, which holds neither strangers' servers nor alias addresses. */
async function requireFree({ project, call }: PlanScope, networkID: number, ip: string): Promise<void> {
  const holds = ({ private_net: attachments }: Pick<Server, "private_net">): boolean =>
    attachments.some((each) => each.network === networkID && [each.ip, ...(each.alias_ips ?? [])].includes(ip));
  const server = (await project.client.listReadable<Server>("/servers", {}, call)).items.find(holds);
  if (!server) await project.loadBalancers.load(call, 0);
  const holder = server ?? project.loadBalancers.all().find(holds);
  if (!holder) return;
  const problem = `is ${ip}, which is in use by ${server ? "server" : "load balancer"} ${holder.name} (${holder.id}).`;
  throw invalid("private-ipv4", problem, { costly: true });
}
