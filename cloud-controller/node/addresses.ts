import { ipv6Host, privateIP } from "../../hetzner/addresses.ts";
import { parseAddress, parseRange, within } from "../../lib/ip-range.ts";
import type { NodeServer } from "../context.ts";
import type { NodeAddress } from "../nodes.ts";

export type AddressFamily = "ipv4" | "ipv6" | "dualstack";

export interface AddressRules {
  family: AddressFamily;
  networkID: number | undefined;
  /** The InternalIPs that a dedicated server's kubelet reports. Robot does not know a server's vSwitch address. */
  reported: readonly string[];
  /** The kubelet's `--node-ip`. It may be any address of the server's IPv6 network. */
  provided?: string | undefined;
}

/** In the order that Hetzner's own cloud controller uses, so that a takeover changes no Node. */
export function addressesOf(
  found: NodeServer,
  { family, networkID, reported, provided = "" }: AddressRules,
): NodeAddress[] {
  const hostIn = (network: string): string =>
    provided
      .split(",")
      .map((ip) => ip.trim())
      .find((ip) => within(parseAddress(ip), parseRange(network))) ?? ipv6Host(network);
  const wanted = (ip: string): boolean => family === "dualstack" || parseAddress(ip)?.family === family;
  if (found.kind === "cloud") {
    const { name, public_net: publicNet } = found.server;
    const external = [publicNet.ipv4?.ip, publicNet.ipv6 && hostIn(publicNet.ipv6.ip)];
    return listed(name, present(external).filter(wanted), present([privateIP(found.server, networkID)]));
  }
  const { server_name: name, server_ip: ipv4, server_ipv6_net: prefix } = found.server;
  const external = present([prefix && hostIn(`${prefix}/64`), ipv4]).filter(wanted);
  const forwarded = reported.filter((ip) => parseAddress(ip) && wanted(ip) && !external.some((own) => same(own, ip)));
  return listed(name, external, found.privateIP ? [found.privateIP] : forwarded);
}

/**
 * Applies the kubelet's `--node-ip`: those addresses go first, and others of their types are dropped.
 * Undefined when one of them is not the server's.
 */
export function preferProvided(addresses: NodeAddress[], provided: string | undefined): NodeAddress[] | undefined {
  if (!provided) return addresses;
  const matches = provided.split(",").map((ip) => addresses.find(({ address }) => same(address, ip.trim())));
  const first = [...new Set(present(matches))];
  if (matches.includes(undefined)) return undefined;
  return [...first, ...addresses.filter(({ type }) => !first.some((match) => match.type === type))];
}

function listed(hostname: string, external: string[], internal: string[]): NodeAddress[] {
  return [
    ...present([hostname]).map((address) => ({ type: "Hostname", address })),
    ...external.map((address) => ({ type: "ExternalIP", address })),
    ...internal.map((address) => ({ type: "InternalIP", address })),
  ];
}

function present<T>(values: (T | null | undefined)[]): T[] {
  return values.filter((value): value is T => Boolean(value));
}

function same(a: string, b: string): boolean {
  return within(parseAddress(a), parseAddress(b));
}
