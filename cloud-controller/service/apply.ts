import { hasCode, HetznerError } from "../../hetzner/errors.ts";
import {
  type LoadBalancerChange,
  loadBalancerChanges,
  targetKey,
  type WantedLoadBalancer,
} from "../../hetzner/load-balancer-changes.ts";
import type { LoadBalancer } from "../../hetzner/wire.ts";
import type { UIDScope } from "./scope.ts";

const FIRST_RETRY_MS = 30_000;

/** Takes the load balancer to what is wanted, and resolves to the commands that it took. */
export async function applyChanges(
  scope: UIDScope,
  balancer: LoadBalancer,
  wanted: WantedLoadBalancer,
): Promise<string[]> {
  const present = new Set(balancer.targets.map(targetKey));
  const done: string[] = [];
  for (const change of loadBalancerChanges(balancer, wanted)) {
    const key = change.target && targetKey(change.target);
    // A target that was there must not fail quietly on its way back in, or the others would follow it out.
    const optional = change.command === "add_target" && key !== undefined && !present.has(key);
    if (optional) {
      if (await tryTarget(scope, balancer, change, key)) done.push(change.command);
    } else {
      await act(scope, balancer, change);
      done.push(change.command);
    }
  }
  return done;
}

async function act({ project, call }: UIDScope, { id }: LoadBalancer, change: LoadBalancerChange): Promise<void> {
  try {
    await project.loadBalancers.act(id, change.command, change.body, call, change.expect);
  } catch (error) {
    // A deleted server leaves its load balancers by itself, and Hetzner then calls its removal invalid.
    const gone = change.command === "remove_target" && hasCode(error, "invalid_input", "not_found");
    if (!gone && !hasCode(error, "target_already_defined")) throw error;
  }
}

/** A target that Hetzner refuses holds up no other, and is offered again at lengthening intervals. */
async function tryTarget(
  scope: UIDScope,
  balancer: LoadBalancer,
  change: LoadBalancerChange,
  key: string,
): Promise<boolean> {
  const { waits } = scope;
  if (waits.has(key) && !waits.isDue(key, FIRST_RETRY_MS)) return false;
  try {
    await act(scope, balancer, change);
    waits.end(key);
    return true;
  } catch (error) {
    if (!(error instanceof HetznerError && (error.status === 422 || error.code === "resource_limit_exceeded")))
      throw error;
    scope.warn("TargetRefused", `The target ${key} is left out. ${error.message}`);
    waits.isDue(key, FIRST_RETRY_MS);
    return false;
  }
}
