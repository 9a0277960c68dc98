import { REASON_GROUPS } from "../../controllers/shared/reasons.ts";
import { type Condition, getCondition, type KubeObject } from "../../runtime/index.ts";

/** Something that keeps a cluster from being ready. */
export interface Blocker {
  /** Such as HetznerMachine/prod-md-0-x7k2p. */
  object: string;
  reason: string;
  message: string;
  next: string;
  since?: string | undefined;
  /** Of a server that runs. */
  publicIP?: string | undefined;
}

type WithConditions = KubeObject & { status?: { conditions?: Condition[] } };

const FIXES = new Map(
  Object.values(REASON_GROUPS).flatMap((group) => Object.entries<{ meaning: string; fix: string }>(group)),
);

export function nameOf({ kind, metadata }: KubeObject): string {
  return `${kind}/${metadata.name}`;
}

export function describeCommand(object: KubeObject): string {
  return `kubectl describe -n ${object.metadata.namespace} ${nameOf(object).toLowerCase()}`;
}

/** The condition, if it is there and not True. */
export function failing(object: WithConditions, type: string): Condition | undefined {
  const condition = getCondition(object.status?.conditions, type);
  return condition?.status === "True" ? undefined : condition;
}

/** Without `next`, the reason is taken to be one of caphz's, whose fix is known. */
export function blockerOf(
  object: KubeObject,
  { type, status, reason, message, lastTransitionTime }: Condition,
  next?: string,
): Blocker {
  const known = next === undefined ? FIXES.get(reason) : undefined;
  return {
    object: nameOf(object),
    reason,
    message: message || known?.meaning || `${type} is ${status}.`,
    next: next ?? (known ? known.fix || "Wait." : `Run: ${describeCommand(object)}`),
    since: lastTransitionTime,
  };
}

/** What the conditions of one of caphz's objects say. */
export function ownBlocker(object: WithConditions): Blocker | undefined {
  const paused = getCondition(object.status?.conditions, "Paused");
  if (paused?.status === "True") return blockerOf(object, paused);
  if (!getCondition(object.status?.conditions, "Ready")) {
    return {
      object: nameOf(object),
      reason: "NotReconciled",
      message: "No manager has reported on it yet.",
      next: "See that caphz runs, and that its --namespace and --watch-filter take this object in: kubectl logs -n caphz-system deployment/caphz-controller-manager",
      since: object.metadata.creationTimestamp,
    };
  }
  const condition = failing(object, "CredentialsReady") ?? failing(object, "Ready");
  return condition && blockerOf(object, condition);
}
