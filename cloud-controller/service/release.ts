import type { Caller } from "../../hetzner/budget.ts";
import { unless } from "../../hetzner/errors.ts";
import { loadBalancerChanges } from "../../hetzner/load-balancer-changes.ts";
import { LABEL } from "../../hetzner/ownership.ts";
import type { Project } from "../../hetzner/project.ts";
import type { LoadBalancer } from "../../hetzner/wire.ts";
import { foreignLabels } from "./labels.ts";

/**
 * Takes the ports and targets off a load balancer that outlives its Service, since their node ports will be given to
 * other Services. It leaves the network only if it was borrowed from outside it.
 */
export async function emptyLoadBalancer(project: Project, balancer: LoadBalancer, caller: Caller): Promise<void> {
  const joined = balancer.private_net.some(({ network }) => String(network) === balancer.labels[LABEL.joinedNetwork]);
  const changes = loadBalancerChanges(balancer, {
    services: [],
    targets: [],
    keepTarget: ({ type }) => type === "label_selector",
    ...(joined && { network: null, publicInterface: true }),
  });
  for (const { command, body, expect, target } of changes) {
    const gone = target ? ["not_found", "invalid_input"] : ["not_found"];
    await unless(gone, project.loadBalancers.act(balancer.id, command, body, caller, expect));
  }
}

/** The labels go last, so that an interrupted hand-back is found and finished. */
export async function handBack(project: Project, balancer: LoadBalancer, caller: Caller): Promise<void> {
  await emptyLoadBalancer(project, balancer, caller);
  await unless(["not_found"], project.loadBalancers.update(balancer.id, { relabel: foreignLabels }, caller));
}
