import { timestamp } from "../lib/clock.ts";

export type ConditionStatus = "True" | "False" | "Unknown";

export interface Condition {
  type: string;
  status: ConditionStatus;
  reason: string;
  message: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

export type ConditionUpdate = Omit<Condition, "lastTransitionTime" | "message"> & { message?: string };

const longestMessage = 10_240;

export function getCondition<C extends { type: string }>(
  conditions: readonly C[] | undefined,
  type: string,
): C | undefined {
  return conditions?.find((condition) => condition.type === type);
}

export function isConditionTrue(
  conditions: readonly { type: string; status: string }[] | undefined,
  type: string,
): boolean {
  return getCondition(conditions, type)?.status === "True";
}

/** A new list with the condition set in place. Its `lastTransitionTime` moves only when its status changes. */
export function setCondition(
  conditions: readonly Condition[] | undefined,
  update: ConditionUpdate,
  nowMs: number,
): Condition[] {
  const { type, status, reason, message = "", observedGeneration } = update;
  const previous = getCondition(conditions, type);
  const next: Condition = {
    type,
    status,
    reason,
    message: message.slice(0, longestMessage).toWellFormed(),
    lastTransitionTime: previous?.status === status ? previous.lastTransitionTime : timestamp(nowMs),
    ...(observedGeneration !== undefined && { observedGeneration }),
  };
  const all = conditions ?? [];
  return previous ? all.map((condition) => (condition === previous ? next : condition)) : [...all, next];
}

export function removeCondition<C extends { type: string }>(conditions: readonly C[] | undefined, type: string): C[] {
  return (conditions ?? []).filter((condition) => condition.type !== type);
}
