import type { Caller } from "../../hetzner/budget.ts";
import { unless } from "../../hetzner/errors.ts";
import type { Project } from "../../hetzner/project.ts";
import type { Network, Route } from "../../hetzner/wire.ts";
import { parseRange, parseRanges, within } from "../../lib/ip-range.ts";

export interface RouteSettings {
  networkID: number;
  /** The cluster's Pod ranges. A route outside them is removed only if it is recorded as the cluster's. */
  podCIDRs: readonly string[];
}

interface Member {
  id: number;
  status: string;
  private_net: { network: number; ip: string; alias_ips?: string[] }[];
}

export function describeRoute({ destination, gateway }: Route): string {
  return `${destination} via ${gateway}`;
}

/** The default route never counts, however wide the Pod range is. */
export function inPodRange(destination: string, podCIDRs: readonly string[]): boolean {
  const range = parseRange(destination);
  return range?.bits !== 0 && parseRanges(podCIDRs).some((pods) => within(range, pods));
}

/**
 * Routes carry no labels, and two clusters in one network may have the same Pod range. So a route that leads to
 * someone else's server is theirs, and this finds the ID of the server at each address of the network.
 */
export async function liveGateways(project: Project, networkID: number, caller: Caller): Promise<Map<string, number>> {
  // The inventory holds neither strangers' servers nor alias addresses.
  const slim = ({ id, status, private_net }: Member): Member => ({ id, status, private_net });
  const { items: members } = await project.client.listReadable<Member>("/servers", { sort: "id:asc" }, caller, slim);
  // A deletion between two pages can hide a live server, and an unreadable one is left out.
  const listed = new Set(members.map(({ id }) => id));
  for (const id of project.networks.get(networkID)?.servers.filter((each) => !listed.has(each)) ?? []) {
    const member = await project.client.find<Member>("server", id, caller);
    if (member) members.push(member);
  }
  const addressesOf = ({ status, private_net: attachments }: Member): string[] =>
    attachments
      .filter(({ network }) => network === networkID && status !== "deleting")
      .flatMap(({ ip, alias_ips = [] }) => [ip, ...alias_ips]);
  return new Map(members.flatMap((member) => addressesOf(member).map((address) => [address, member.id])));
}

export function addRoute(
  project: Project,
  networkID: number,
  { destination, gateway }: Route,
  caller: Caller,
): Promise<void> {
  const route = { destination, gateway };
  const expect = (network: Network): Network => ({ ...network, routes: [...without(network, route), route] });
  return project.networks.act(networkID, "add_route", route, caller, expect);
}

export async function deleteRoute(project: Project, networkID: number, route: Route, caller: Caller): Promise<void> {
  const { destination, gateway } = route;
  const expect = (network: Network): Network => ({ ...network, routes: without(network, route) });
  await unless(
    ["not_found"],
    project.networks.act(networkID, "delete_route", { destination, gateway }, caller, expect),
  );
}

function without({ routes }: Network, route: Route): Route[] {
  return routes.filter((each) => describeRoute(each) !== describeRoute(route));
}
