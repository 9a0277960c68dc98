/** Private addresses of the servers and load balancers in a network. */
import { ApiError, invalid, requireWithin } from "./errors.ts";
import { contains, formatIP, parseIP, parseRange } from "./ip-range.ts";
import type { NetworkRecord, World } from "./state.ts";
import type { Location, Subnet } from "./wire.ts";

export interface AddressWish {
  ip?: string;
  ip_range?: string;
  alias_ips?: string[];
}

const publicGateway = parseIP("ip", "172.31.1.1");

export function isReserved(network: NetworkRecord, address: number): boolean {
  return address === parseRange(network.ip_range).first + 1 || address === publicGateway;
}

function isFree(network: NetworkRecord, subnet: Subnet, address: number): boolean {
  const { first, last } = parseRange(subnet.ip_range);
  return first < address && address < last && !network.taken.has(address) && !isReserved(network, address);
}

function lowestFree(network: NetworkRecord, subnet: Subnet, except: number[]): number | undefined {
  const { first, last } = parseRange(subnet.ip_range);
  let address = network.searchFrom.get(subnet.ip_range) ?? first + 1;
  while (network.taken.has(address) || isReserved(network, address)) address++;
  network.searchFrom.set(subnet.ip_range, address);
  for (; address < last; address++) if (isFree(network, subnet, address) && !except.includes(address)) return address;
  return undefined;
}

/** Returns the main address and then the aliases, without taking them. Left to itself it picks the newest subnet. */
export function chooseAddresses(network: NetworkRecord, location: Location, wish: AddressWish = {}): number[] {
  let subnets = network.subnets.filter(
    (each) => each.type !== "vswitch" && each.network_zone === location.network_zone,
  );
  const claim = (field: string, text: string): number => {
    const address = parseIP(field, text);
    if (subnets.some((subnet) => isFree(network, subnet, address))) return address;
    throw new ApiError("ip_not_available", `IP ${text} is not available`);
  };
  const aliases = wish.alias_ips?.map((text) => claim("alias_ips", text)) ?? [];
  if (wish.ip_range !== undefined) {
    const range = parseRange(wish.ip_range);
    if (wish.ip !== undefined && !contains(range, parseIP("ip", wish.ip))) throw invalid("ip", "is outside ip_range");
    subnets = subnets.filter(({ ip_range }) => ip_range === wish.ip_range);
  }
  if (wish.ip !== undefined) return [claim("ip", wish.ip), ...aliases];
  for (const subnet of subnets.reverse()) {
    const address = lowestFree(network, subnet, aliases);
    if (address !== undefined) return [address, ...aliases];
  }
  throw new ApiError("no_subnet_available", "no subnet or IP is available within the network");
}

export function requireRoom(world: World, network: NetworkRecord): void {
  requireWithin("network_members_limit", network.members.size + 1, world.limits.networkMembers);
}

export function takeAddresses(network: NetworkRecord, memberID: number, addresses: number[]): string[] {
  network.members.set(memberID, addresses);
  for (const address of addresses) network.taken.add(address);
  return addresses.map(formatIP);
}

export function leaveNetwork(network: NetworkRecord, memberID: number): void {
  const addresses = network.members.get(memberID);
  if (!addresses) return;
  network.members.delete(memberID);
  for (const address of addresses) {
    network.taken.delete(address);
    for (const [subnet, from] of network.searchFrom) {
      if (address < from && contains(parseRange(subnet), address)) network.searchFrom.set(subnet, address);
    }
  }
  for (const list of [network.servers, network.load_balancers]) {
    if (list.includes(memberID)) list.splice(list.indexOf(memberID), 1);
  }
}
