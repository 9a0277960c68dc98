// What a person makes and reads in the Hetzner console.
import { expect } from "vitest";
import type { Project } from "../../../simulator/index.ts";
import type * as wire from "../../../simulator/wire.ts";
import { eventually } from "../eventually.ts";

export const SSH_RULE = { protocol: "tcp", port: "22", sourceIPs: ["203.0.113.0/24"] };
/** A cluster spec that needs nothing from Hetzner. */
export const BARE_CLUSTER = {
  controlPlaneLoadBalancer: undefined,
  hcloudNetwork: undefined,
  controlPlaneEndpoint: { host: "api.example.com", port: 6443 },
};
/** A cluster spec with one resource of every kind. */
export const FULL_CLUSTER = {
  hcloudPlacementGroups: [{ name: "spread" }],
  firewalls: { workers: { rules: [SSH_RULE] } },
};

export function userNetwork(project: Project, name: string, ranges: readonly string[]): wire.Network {
  const subnets = ranges.map((range) => ({ type: "cloud", ip_range: range, network_zone: "eu-central" }));
  return project.asUser("POST", "/networks", { name, ip_range: "10.0.0.0/16", subnets }).network;
}

export function userServer(project: Project, name: string, fields: object = {}): wire.Server {
  const request = { name, server_type: "cx23", image: "ubuntu-24.04", location: "fsn1", ...fields };
  return project.asUser("POST", "/servers", request).server;
}

export function userLoadBalancer(project: Project, name: string, fields: object = {}): wire.LoadBalancer {
  const request = { name, load_balancer_type: "lb11", location: "fsn1", ...fields };
  const { id } = project.asUser("POST", "/load_balancers", request).load_balancer;
  return project.asUser("GET", `/load_balancers/${id}`).load_balancer;
}

export function userFirewall(project: Project, name: string): wire.Firewall {
  return project.asUser("POST", "/firewalls", { name }).firewall;
}

export function serverNamed(project: Project, name: string): wire.Server {
  const server = project.servers.find((each) => each.name === name);
  if (!server) throw new Error(`The project has no server named ${name}`);
  return server;
}

/** The names of a server's firewalls, sorted. */
export function firewallsOn(project: Project, name: string): string[] {
  const ids = new Set(serverNamed(project, name).public_net.firewalls?.map(({ id }) => id));
  return project.firewalls.flatMap((firewall) => (ids.has(firewall.id) ? firewall.name : [])).toSorted();
}

/** The names of the first load balancer's targets, sorted. */
export function targetNames(project: Project): string[] {
  const targets = project.loadBalancers[0]?.targets ?? [];
  return targets.map(({ server }) => project.server(server?.id ?? 0)?.name ?? "(gone)").toSorted();
}

/** How many requests went to a route such as "POST /servers". */
export function sent(project: Project, route: string): number {
  return project.requestCounts()[route] ?? 0;
}

/** Waits until `read` gives something that equals `wanted`. */
export async function becomes(read: () => unknown, wanted: unknown): Promise<void> {
  await eventually(async () => expect(await read()).toEqual(wanted));
}
