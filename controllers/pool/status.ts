import type { HetznerMachinePool } from "../../api/v1beta2/index.ts";
import { digest } from "../../hetzner/ownership.ts";
import { formatDuration, getCondition, ready, stalled, timestamp, waiting } from "../../runtime/index.ts";
import type { Pass } from "../shared/pass.ts";
import type { Reason, Result } from "../shared/reasons.ts";
import type { Blueprint } from "./drift.ts";
import type { Member } from "./plan.ts";
import type { Survey } from "./survey.ts";

const isReady = (member: Member): boolean => member.state === "available" && !member.deleting;

/** Fills in the counts and the condition UpToDate. The outcome is whether enough Nodes are ready. */
export function reportPool(pass: Pass<HetznerMachinePool>, blueprint: Blueprint, survey: Survey): Result {
  const { members, goal } = survey;
  const servers = members.filter((member) => member.state !== "pending");
  const outdated = members.filter((member) => member.outdated);
  pass.report("UpToDate", followRollout(pass, blueprint, survey, outdated.length));
  const readyReplicas = members.filter(isReady).length;
  pass.status.readyReplicas = readyReplicas;
  pass.status.upToDateReplicas = servers.filter((member) => !member.outdated).length;
  pass.status.outdatedReplicas = outdated.length;
  if (readyReplicas >= goal.replicas) return ready();

  const count = `${readyReplicas} of ${goal.replicas} Nodes are ready.`;
  const obstacle = obstacleOf(survey);
  return waiting(obstacle?.reason ?? "ScalingUp", obstacle ? `${count} ${obstacle.message}` : count);
}

function followRollout(pass: Pass<HetznerMachinePool>, blueprint: Blueprint, survey: Survey, left: number): Result {
  const { status, context, object } = pass;
  if (left === 0) {
    status.rollout = undefined;
    return ready();
  }
  const nowMs = context.clock.now();
  const revision = digest(JSON.stringify(blueprint), 10);
  if (status.rollout?.revision !== revision || status.outdatedReplicas !== left) {
    status.rollout = { revision, lastProgressTime: timestamp(nowMs) };
  }
  const deadlineMs = object.spec.strategy.progressDeadlineSeconds * 1000;
  const leftMs = Date.parse(status.rollout.lastProgressTime) + deadlineMs - nowMs;
  const differences = [...new Set(survey.drift.values())].toSorted().join(", ");
  const summary = `Outdated servers: ${left} (${differences}).`;
  if (leftMs > 0) return waiting("RollingOut", summary, leftMs);

  const message = `${summary} None was replaced within ${formatDuration(deadlineMs)}. ${blockerOf(survey)}`.trimEnd();
  if (pass.condition("UpToDate")?.reason !== "RolloutStalled")
    context.events.warning(object, "RolloutStalled", message);
  return stalled("RolloutStalled", message);
}

/** Why the first member that is not merely starting has no server. */
function obstacleOf({ roster, members }: Survey): { reason: Reason; message: string } | undefined {
  const pending = new Set(members.filter((each) => each.state === "pending" && !each.deleting).map(({ name }) => name));
  for (const { metadata, status } of roster.members) {
    const condition = getCondition(status?.conditions, "Ready");
    if (!pending.has(metadata.name) || condition?.status !== "False" || condition.reason === "ServerStarting") continue;
    return { reason: condition.reason as Reason, message: `HetznerMachine ${metadata.name}: ${condition.message}` };
  }
  return undefined;
}

function blockerOf(survey: Survey): string {
  const obstacle = obstacleOf(survey);
  if (obstacle) return obstacle.message;
  const unready = survey.members.find((member) => !member.outdated && !member.deleting && !isReady(member));
  if (unready) return `The Node of the new Machine ${unready.name} is not ready. Correct or undo the change.`;
  const leaving = survey.members.find((member) => member.deleting);
  return leaving ? `Machine ${leaving.name} is still being deleted. Its condition Deleting says why.` : "";
}
