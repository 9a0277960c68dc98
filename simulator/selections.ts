/** Label selectors of firewalls and load balancers, which follow servers with a delay. */
import type { LoadBalancerRecord, ProjectState, ServerRecord } from "./state.ts";
import { firewallsOf } from "./views.ts";

export function hasPublicInterface({ public_net }: ServerRecord): boolean {
  return public_net.ipv4 !== null || public_net.ipv6 !== null;
}

export function sharesNetwork(server: ServerRecord, balancer: LoadBalancerRecord, project: ProjectState): boolean {
  return server.private_net.some(({ network }) => project.networks.get(network)?.members.has(balancer.id));
}

export function targetCount({ targets }: LoadBalancerRecord): number {
  return targets.values().reduce((sum, { selection }) => sum + (selection?.members.size ?? 1), 0);
}

/** A server that cannot be reached, or that would exceed a limit, is left out without a word. */
function reselect(project: ProjectState, server: ServerRecord): void {
  for (const firewall of project.firewalls.values()) {
    for (const { matches, members } of firewall.selections.values()) {
      if (!matches(server.labels) || !hasPublicInterface(server)) members.delete(server.id);
      else if (firewallsOf(project, server.id).length < project.world.limits.serverFirewalls) members.add(server.id);
    }
  }
  for (const balancer of project.loadBalancers.values()) {
    for (const { target, selection } of balancer.targets.values()) {
      if (!selection) continue;
      const reachable = target.use_private_ip
        ? sharesNetwork(server, balancer, project)
        : server.public_net.ipv4 !== null;
      if (!reachable || !selection.matches(server.labels)) selection.members.delete(server.id);
      else if (targetCount(balancer) < balancer.load_balancer_type.max_targets) selection.members.add(server.id);
    }
  }
}

export function reselectLater(project: ProjectState, server: ServerRecord): void {
  project.world.scheduler.after(project.world.timing.selectorMs, () => {
    if (project.servers.get(server.id)) reselect(project, server);
  });
}

export function reselectAll(project: ProjectState): void {
  for (const server of project.servers.values()) reselect(project, server);
}

export function reselectAllLater(project: ProjectState): void {
  project.world.scheduler.after(project.world.timing.selectorMs, () => reselectAll(project));
}

/** Takes a deleted server out of every firewall and load balancer. */
export function forgetServer(project: ProjectState, id: number): void {
  for (const { servers, selections } of project.firewalls.values()) {
    servers.delete(id);
    for (const { members } of selections.values()) members.delete(id);
  }
  for (const balancer of project.loadBalancers.values()) {
    const wasFull = targetCount(balancer) >= balancer.load_balancer_type.max_targets;
    balancer.targets.delete(`server ${id}`);
    for (const { selection } of balancer.targets.values()) selection?.members.delete(id);
    if (wasFull) reselectAllLater(project);
  }
}
