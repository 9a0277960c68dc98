import type { HetznerError } from "../../hetzner/errors.ts";
import { concernsOneRequest } from "../../hetzner/load-balancer-steps.ts";
import type { Backoff } from "../../lib/backoff.ts";
import { Refusal, type Warning } from "./refusal.ts";
import type { PlanScope } from "./scope.ts";

/** How a failure is reported, and when its part is tried again. */
export type Treatment = Warning & { readonly backoff?: Backoff };

/**
 * Does one part of a served Service's reconcile. A mistake or a failure in it gives a warning and undefined, and the
 * other parts go on. A part that cost requests is not tried again before its back-off ends, whatever events arrive.
 */
export async function attempt<T>(
  scope: PlanScope,
  subject: string,
  work: () => T | Promise<T>,
  treat = (error: HetznerError): Treatment => failureOf(subject, error),
): Promise<T | undefined> {
  if (scope.strict) return work();
  const { waits } = scope;
  const earlier = waits.heldBack(subject);
  if (earlier) {
    scope.warn(earlier.reason, earlier.message);
    return undefined;
  }
  try {
    const result = await work();
    waits.succeed(subject);
    return result;
  } catch (error) {
    if (error instanceof Refusal) {
      const warning = scope.refuse(error);
      if (error.costly) waits.fail(subject, warning);
      return undefined;
    }
    if (!concernsOneRequest(error) || scope.call.signal.aborted) throw error;
    const treatment = treat(error);
    scope.logger.warn({ err: error, serviceUID: scope.uid, subject }, "A part of a Service is held back");
    scope.warn(treatment.reason, treatment.message);
    waits.fail(subject, treatment, treatment.backoff);
    return undefined;
  }
}

export function failureOf(subject: string, { message }: HetznerError): Warning {
  return { reason: "SyncLoadBalancerFailed", message: `A change of ${subject} is held back. ${message}` };
}
