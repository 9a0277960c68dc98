/** Sends the steps that `loadBalancerSteps` has worked out. */
import type { Caller } from "./budget.ts";
import type { Collection } from "./collection.ts";
import { hasCode, HetznerError } from "./errors.ts";
import { type LoadBalancerStep, loadBalancerSteps, type WantedLoadBalancer } from "./load-balancer-changes.ts";
import type { LoadBalancerChange } from "./load-balancer-commands.ts";
import type { LoadBalancer } from "./wire.ts";

type LoadBalancers = Pick<Collection<LoadBalancer>, "get" | "act">;

/** Any other request would fare no better at present. */
const GENERAL_CODES = [
  "budget_exhausted",
  "rate_limit_exceeded",
  "api_unreachable",
  "unauthorized",
  "token_readonly",
  "locked",
  "conflict",
  "action_pending",
];

/** Whether Hetzner failed one request in a way that need not hold up the others. */
export function concernsOneRequest(error: unknown): error is HetznerError {
  return error instanceof HetznerError && !GENERAL_CODES.includes(error.code);
}

/** Takes every step that Hetzner allows, and then throws the first failure. */
export async function runSteps(
  balancers: LoadBalancers,
  balancer: LoadBalancer,
  wanted: WantedLoadBalancer,
  caller: Caller,
): Promise<void> {
  let failure: HetznerError | undefined;
  for (const step of loadBalancerSteps(balancer, wanted)) {
    try {
      await runStep(balancers, balancer.id, step, caller);
    } catch (error) {
      if (!concernsOneRequest(error)) throw error;
      failure ??= error;
    }
  }
  if (failure) throw failure;
}

/** Resolves to false for a step that is not safe. When one of its changes fails, those before it are undone. */
export async function runStep(
  balancers: LoadBalancers,
  id: number,
  step: LoadBalancerStep,
  caller: Caller,
): Promise<boolean> {
  const balancer = balancers.get(id);
  if (!balancer || step.isSafe?.(balancer) === false) return false;
  // Once something has been taken off, a lack of budget must not keep it from coming back.
  const patient = { ...caller, patient: true };
  const undoing: LoadBalancerChange[] = [];
  try {
    for (const [index, change] of step.changes.entries()) {
      await send(balancers, id, change, index === 0 ? caller : patient);
      if (change.undo) undoing.unshift(change.undo);
    }
  } catch (error) {
    await putBack(balancers, id, undoing, patient);
    throw error;
  }
  await putBack(balancers, id, step.afterwards ?? [], patient);
  return true;
}

async function send(balancers: LoadBalancers, id: number, change: LoadBalancerChange, caller: Caller): Promise<void> {
  try {
    await balancers.act(id, change.command, change.body, caller, change.expect);
  } catch (error) {
    if (!hasCode(error, ...(change.doneCodes ?? []))) throw error;
  }
}

/** Whatever does not come back differs from what is wanted, so the next comparison tries it again and reports it. */
async function putBack(
  balancers: LoadBalancers,
  id: number,
  changes: readonly LoadBalancerChange[],
  caller: Caller,
): Promise<void> {
  for (const change of changes) {
    await send(balancers, id, change, caller).catch((error: unknown) => {
      if (!(error instanceof HetznerError)) throw error;
    });
  }
}
