import type { HetznerMachinePool } from "../../api/v1beta2/index.ts";
import { digest } from "../../hetzner/ownership.ts";
import { timestamp } from "../../lib/clock.ts";
import { formatDuration } from "../../lib/duration.ts";
import { getCondition, isConditionTrue, ready, stalled, waiting } from "../../runtime/index.ts";
import { type NotReady, type Reason, type Result, sourceOf } from "../shared/conditions/index.ts";
import type { Reconciliation } from "../shared/framework/index.ts";
import type { Template } from "./drift.ts";
import type { Member } from "./plan.ts";
import type { PoolSurvey } from "./survey.ts";

const isReady = (member: Member): boolean => member.state === "available" && !member.deleting;

/** Fills in the counts and the condition UpToDate. The outcome is whether enough Nodes are ready. */
export function reportPool(
  reconciliation: Reconciliation<HetznerMachinePool>,
  template: Template,
  survey: PoolSurvey,
): Result {
  const { members, goal } = survey;
  const servers = members.filter((member) => member.state !== "pending");
  const outdated = members.filter((member) => member.outdated);
  reconciliation.report("UpToDate", followRollout(reconciliation, template, survey, outdated.length));
  const readyReplicas = members.filter(isReady).length;
  reconciliation.status.readyReplicas = readyReplicas;
  reconciliation.status.upToDateReplicas = servers.filter((member) => !member.outdated).length;
  reconciliation.status.outdatedReplicas = outdated.length;
  if (readyReplicas >= goal.replicas) return ready();

  const count = `${readyReplicas} of ${goal.replicas} Nodes are ready.`;
  const obstacle = obstacleOf(survey);
  return obstacle ? { ...obstacle, message: `${count} ${obstacle.message}` } : waiting("ScalingUp", count);
}

function followRollout(
  reconciliation: Reconciliation<HetznerMachinePool>,
  template: Template,
  survey: PoolSurvey,
  left: number,
): Result {
  const { status, context, object } = reconciliation;
  if (left === 0) {
    status.rollout = undefined;
    return ready();
  }
  const nowMs = context.clock.wallTime();
  const revision = digest(JSON.stringify(template), 10);
  if (status.rollout?.revision !== revision || status.outdatedReplicas !== left) {
    status.rollout = { revision, lastProgressTime: timestamp(nowMs) };
  }
  const deadlineMs = object.spec.strategy.progressDeadlineSeconds * 1000;
  const leftMs = Date.parse(status.rollout.lastProgressTime) + deadlineMs - nowMs;
  const differences = [...new Set(survey.drift.values())].toSorted().join(", ");
  const summary = `Outdated servers: ${left} (${differences}).`;
  const obstacle = obstacleOf(survey);
  if (leftMs > 0 && obstacle?.state === "stalled") return { ...obstacle, retryAfterMs: leftMs };
  if (leftMs > 0) return waiting("RollingOut", summary, leftMs);

  const message = `${summary} None was replaced within ${formatDuration(deadlineMs)}. ${blockerOf(survey)}`.trimEnd();
  if (reconciliation.conditions.get("UpToDate")?.reason !== "RolloutStalled")
    context.events.warning(object, "RolloutStalled", message);
  return stalled("RolloutStalled", message);
}

/** Why the first member that is not merely starting has no server. */
function obstacleOf({ objects, members }: PoolSurvey): NotReady | undefined {
  const pending = new Set(members.filter((each) => each.state === "pending" && !each.deleting).map(({ name }) => name));
  for (const { metadata, status } of objects.members) {
    const condition = getCondition(status?.conditions, "Ready");
    if (!pending.has(metadata.name) || condition?.status !== "False" || condition.reason === "ServerStarting") continue;
    const message = `HetznerMachine ${metadata.name}: ${sourceOf(condition.message).message}`;
    return (isConditionTrue(status?.conditions, "Stalled") ? stalled : waiting)(condition.reason as Reason, message);
  }
  return undefined;
}

function blockerOf(survey: PoolSurvey): string {
  const obstacle = obstacleOf(survey);
  if (obstacle) return obstacle.message;
  const unready = survey.members.find((member) => !member.outdated && !member.deleting && !isReady(member));
  if (unready) return `The Node of the new Machine ${unready.name} is not ready. Correct or undo the change.`;
  const leaving = survey.members.find((member) => member.deleting);
  return leaving ? `Machine ${leaving.name} is still being deleted. Its condition Deleting says why.` : "";
}
