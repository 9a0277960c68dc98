import type { HetznerMachine, HetznerMachinePool } from "../../api/v1beta2/index.ts";
import { serverIDIn } from "../../hetzner/addresses.ts";
import type { Server } from "../../hetzner/wire.ts";
import { ready } from "../../runtime/index.ts";
import { accessMachine, callerFor } from "../shared/access.ts";
import type { MachinePool } from "../shared/kinds.ts";
import type { Pass } from "../shared/pass.ts";
import type { Result } from "../shared/reasons.ts";
import { hasAnnotation, isDeleting } from "../shared/state.ts";
import { type Blueprint, choicesChanged, driftOf } from "./drift.ts";
import { describeMember, readySinceMs, type Roster } from "./members.ts";
import { boundsOf, type Goal, type Member, type Plan, planPool } from "./plan.ts";

const AUTOSCALED_ANNOTATION = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";

/** A pool as it is, and what to do about it. */
export interface Survey {
  readonly roster: Roster;
  readonly members: readonly Member[];
  /** What differs, by the name of each outdated member. */
  readonly drift: ReadonlyMap<string, string>;
  readonly goal: Goal;
  readonly plan: Plan;
}

export async function surveyPool(
  pass: Pass<HetznerMachinePool>,
  machinePool: MachinePool,
  blueprint: Blueprint,
  roster: Roster,
): Promise<Result<Survey>> {
  const minReadyMs = (machinePool.spec.template.spec.minReadySeconds ?? 0) * 1000;
  const readyByMs = minReadyMs > 0 ? pass.context.clock.now() - minReadyMs : Infinity;
  const drift = new Map<string, string>();
  const members: Member[] = [];
  for (const member of roster.members) {
    const { name } = member.metadata;
    const machine = roster.machines.get(name);
    const server = choicesChanged(member, blueprint) && !isDeleting(member) ? await serverOf(pass, member) : ready();
    if (server.state !== "ready") return server;
    const difference = driftOf(member, blueprint, server.status);
    if (difference) drift.set(name, difference);
    members.push(describeMember(member, machine, { outdated: drift.has(name), readyByMs }));
    const untilAvailableMs = (readySinceMs(member, machine) ?? -Infinity) - readyByMs;
    if (untilAvailableMs > 0) pass.requeueAfter(untilAvailableMs);
  }
  const replicas = machinePool.spec.replicas ?? 1;
  // The autoscaler picks the Nodes that go, and would not have others drained to make up for its choice.
  const rebalance = !hasAnnotation(machinePool, AUTOSCALED_ANNOTATION);
  const goal = { replicas, ...boundsOf(pass.object.spec.strategy, replicas), domains: blueprint.domains, rebalance };
  return ready({ roster, members, drift, goal, plan: planPool(members, goal) });
}

/** From the inventory, which also knows the size of a type that Hetzner no longer lists. */
async function serverOf(pass: Pass<HetznerMachinePool>, member: HetznerMachine): Promise<Result<Server | undefined>> {
  const id = serverIDIn(member.spec.providerID);
  if (id === undefined) return ready();
  const access = await accessMachine(pass.context, member);
  if (access.state !== "ready") return { ...access, retryAfterMs: 30_000 };
  const { servers } = access.status.project;
  await servers.load(callerFor(member, "background", pass.signal));
  return ready(servers.get(id));
}
