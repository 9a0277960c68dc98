// What the project holds before caphz gets its token.
import { LABEL, ownerLabels, type Role, roleLabels } from "../../hetzner/ownership.ts";
import type { Project } from "../../simulator/index.ts";
import { userFirewall, userLoadBalancer, userNetwork, userServer } from "../support/scenario/project.ts";
import { CLUSTERS, type ClusterName } from "./plan/step.ts";

export interface Labelled {
  id: number;
  name: string;
  labels: Record<string, string>;
}

/** The names of what the user lends to a cluster. */
export const LENT = {
  network: "their-network",
  endpoint: "their-api",
  loadBalancer: "their-web",
  firewall: "their-firewall",
  certificate: "their-certificate",
} as const;

export const SUBNET = "10.0.0.0/24";
export const POD_RANGE = "10.0.128.0/17";

/** A stranger's server in the lent network. Its route lies inside the cluster's Pod range. */
export const NEIGHBOUR = { address: "10.0.0.50", route: "10.0.255.0/24" } as const;

/** Primary IPs are left out: they carry no labels, and show among the leftovers. */
export function resourcesIn(project: Project): Labelled[] {
  const { servers, loadBalancers, networks, firewalls, placementGroups, volumes, certificates } = project;
  return [servers, loadBalancers, networks, firewalls, placementGroups, volumes, certificates].flat();
}

/** Seeds share an API server, where the name of a Node is global. So a machine's name holds the seed's namespace. */
export function machineName(namespace: string, cluster: ClusterName, suffix: number | string): string {
  return `${namespace}-${cluster}-${suffix}`;
}

/**
 * Adds what is easiest to mistake for ours: servers with the names that machines will want, and the resources of
 * another management cluster's clusters, whose labels differ from ours in the cluster ID alone.
 */
export function addStrangers(project: Project, namespace: string): void {
  const add = (path: string, body: object): unknown => project.asUser("POST", path, body);
  add("/volumes", { name: "data", size: 10, location: "fsn1" });
  userServer(project, machineName(namespace, "red", 2));
  for (const name of CLUSTERS) {
    const twin = { id: `twin-of-${name}`, namespace, name };
    const labels = (role: Role, part?: string): object => ({
      ...ownerLabels(twin, { kind: "HetznerCluster", name }),
      ...roleLabels(role, part),
    });
    add("/networks", { name, ip_range: "10.0.0.0/16", labels: labels("network") });
    userLoadBalancer(project, name, { labels: labels(name === "red" ? "api-load-balancer" : "service-load-balancer") });
    add("/firewalls", { name, labels: labels("firewall", "workers") });
    add("/placement_groups", { name, type: "spread", labels: labels("placement-group", "spread") });
    const owner = { kind: "HetznerMachine", name: machineName(namespace, name, name === "red" ? 3 : 1) };
    userServer(project, owner.name, { labels: { ...ownerLabels(twin, owner), ...roleLabels("worker") } });
  }
}

/** Adds what a cluster may borrow. Each has parts of the user's own, which must outlast the loan. */
export function addLentResources(project: Project, { twoSubnets }: { twoSubnets: boolean }): void {
  const network = userNetwork(project, LENT.network, twoSubnets ? [SUBNET, "10.0.1.0/24"] : [SUBNET]).id;
  const neighbour = userServer(project, "neighbour").id;
  project.asUser("POST", `/servers/${neighbour}/actions/attach_to_network`, { network, ip: NEIGHBOUR.address });
  for (const destination of ["0.0.0.0/0", NEIGHBOUR.route])
    project.asUser("POST", `/networks/${network}/actions/add_route`, { destination, gateway: NEIGHBOUR.address });
  const labels = { team: "blue" };
  const services = [{ protocol: "tcp", listen_port: 8443, destination_port: 8443, proxyprotocol: false }];
  userLoadBalancer(project, LENT.endpoint, { labels, services });
  userLoadBalancer(project, LENT.loadBalancer, { labels });
  userFirewall(project, LENT.firewall);
  project.asUser("POST", "/certificates", { name: LENT.certificate, type: "managed", domain_names: ["example.net"] });
}

export function isTwin({ labels }: Labelled): boolean {
  return labels[LABEL.clusterID]?.startsWith("twin-of-") ?? false;
}
