import type { WantedLoadBalancer } from "../../../hetzner/load-balancer-changes.ts";
import { runSteps } from "../../../hetzner/load-balancer-steps.ts";
import { LABEL } from "../../../hetzner/ownership.ts";
import type { LoadBalancer } from "../../../hetzner/wire.ts";
import type { Access } from "../access/index.ts";
import { labelsFor, type LookupScope } from "./scope.ts";

/** The API load balancer in the cache: our own, or one of the user's that is marked as this cluster's. */
export function cachedLoadBalancer(access: Access): LoadBalancer | undefined {
  const { loadBalancers } = access.project;
  const [own] = loadBalancers.owned(labelsFor(access, "api-load-balancer"));
  return own ?? loadBalancers.all().find(({ labels }) => labels[LABEL.usedBy] === access.identity.id);
}

/** Makes every change that Hetzner allows, and then throws the first failure. */
export function changeLoadBalancer(
  { project, caller }: LookupScope,
  balancer: LoadBalancer,
  wanted: WantedLoadBalancer,
): Promise<void> {
  return runSteps(project.loadBalancers, balancer, wanted, caller);
}
