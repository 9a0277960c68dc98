import { HetznerError } from "../../../hetzner/errors.ts";
import { loadBalancerChanges, type WantedLoadBalancer } from "../../../hetzner/load-balancer-changes.ts";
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

/** No later change depends on one of these, so a refusal of one holds up nothing else. */
const INDEPENDENT = [
  "change_type",
  "change_algorithm",
  "add_service",
  "update_service",
  "delete_service",
  "add_target",
];

/** Makes every change that Hetzner allows, and then throws the first refusal. */
export async function changeLoadBalancer(
  { project, caller }: LookupScope,
  balancer: LoadBalancer,
  wanted: WantedLoadBalancer,
): Promise<void> {
  let refusal: HetznerError | undefined;
  for (const { command, body, expect } of loadBalancerChanges(balancer, wanted)) {
    try {
      await project.loadBalancers.act(balancer.id, command, body, caller, expect);
    } catch (error) {
      const isRefusal = error instanceof HetznerError && !error.unclear && error.retryAfterMs === undefined;
      if (!isRefusal || !INDEPENDENT.includes(command)) throw error;
      refusal ??= error;
    }
  }
  if (refusal) throw refusal;
}
