import { ownerLabels, type Role, roleLabels } from "../../hetzner/ownership.ts";
import type { Project } from "../../simulator/index.ts";
import { CLUSTERS } from "./schedule.ts";

export interface Labelled {
  id: number;
  name: string;
  labels: Record<string, string>;
}

/** Primary IPs are left out: they carry no labels, and show among the leftovers. */
export function resourcesIn(project: Project): Labelled[] {
  const { servers, loadBalancers, networks, firewalls, placementGroups, volumes } = project;
  return [...servers, ...loadBalancers, ...networks, ...firewalls, ...placementGroups, ...volumes];
}

/**
 * Adds what is easiest to mistake for ours: servers with the names that machines will want, and the resources of
 * another management cluster's clusters, whose labels differ from ours in the cluster ID alone.
 */
export function addForeignResources(project: Project, namespace: string): void {
  const [location, machine] = ["fsn1", { server_type: "cx23", image: "ubuntu-24.04" }];
  const add = (path: string, body: object): unknown => project.asUser("POST", path, body);
  add("/volumes", { name: "data", size: 10, location });
  add("/servers", { ...machine, location, name: "red-2" });
  for (const name of CLUSTERS) {
    const twin = { id: `twin-of-${name}`, namespace, name };
    const labels = (role: Role, part?: string): object => ({
      ...ownerLabels(twin, { kind: "HetznerCluster", name }),
      ...roleLabels(role, part),
    });
    add("/networks", { name, ip_range: "10.0.0.0/16", labels: labels("network") });
    add("/load_balancers", { name, load_balancer_type: "lb11", location, labels: labels("api-load-balancer") });
    add("/firewalls", { name, labels: labels("firewall", "workers") });
    add("/placement_groups", { name, type: "spread", labels: labels("placement-group", "spread") });
    const owner = { kind: "HetznerMachine", name: `${name}-${name === "red" ? 3 : 1}` };
    const serverLabels = { ...ownerLabels(twin, owner), ...roleLabels("worker") };
    add("/servers", { ...machine, location, name: owner.name, labels: serverLabels });
  }
}
