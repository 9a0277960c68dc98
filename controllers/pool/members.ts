/** The HetznerMachines of a pool with their Machines, and what the planner needs to know of them. */
import { CLUSTER_NAME_LABEL, POOL_NAME_LABEL } from "../../api/names.ts";
import type { HetznerMachine, HetznerMachinePool } from "../../api/v1beta2/index.ts";
import { getCondition, keyOf } from "../../runtime/index.ts";
import { BY, type Reconciliation } from "../shared/framework/index.ts";
import {
  clusterNameOf,
  hasAnnotation,
  hetznerMachinePools,
  infraMachines,
  isDeleting,
  type Machine,
  machinePools,
  machines,
  ownerName,
} from "../shared/objects/index.ts";
import { domainOf } from "./drift.ts";
import { poolLabel } from "./names.ts";
import type { Member } from "./plan.ts";

export const hetznerMachines = infraMachines("HetznerMachine");
const DELETE_MACHINE_ANNOTATION = "cluster.x-k8s.io/delete-machine";

export interface Members {
  readonly members: readonly HetznerMachine[];
  /** The Machines of the MachinePool, by the name of their HetznerMachine. */
  readonly machines: ReadonlyMap<string, Machine>;
}

function membersOf(members: readonly HetznerMachine[], all: readonly Machine[]): Members {
  const ours = all.filter(({ spec }) => spec.infrastructureRef.kind === hetznerMachines.kind);
  return {
    members: members.toSorted((a, b) => a.metadata.name.localeCompare(b.metadata.name)),
    machines: new Map(ours.map((machine) => [machine.spec.infrastructureRef.name, machine])),
  };
}

export function cachedMembers({ context: { caches }, object: pool }: Reconciliation<HetznerMachinePool>): Members {
  const machinePool = keyOf({ namespace: pool.metadata.namespace, name: ownerName(pool, machinePools) ?? "" });
  return membersOf(
    caches.infraMachines.HetznerMachine.byIndex(BY.pool, keyOf(pool)),
    caches.machines.byIndex(BY.pool, machinePool),
  );
}

/** Straight from the API server. A cache that lags one deletion would allow one too many. */
export async function liveMembers(reconciliation: Reconciliation<HetznerMachinePool>): Promise<Members> {
  const { context, object: pool, signal } = reconciliation;
  const [machinePool, cluster] = [ownerName(pool, machinePools), clusterNameOf(pool)];
  const labels = [
    machinePool && `${POOL_NAME_LABEL}=${poolLabel(machinePool)}`,
    cluster && `${CLUSTER_NAME_LABEL}=${cluster}`,
  ];
  const selection = { namespace: pool.metadata.namespace, labelSelector: labels.filter(Boolean).join(","), signal };
  const listed = await context.kube.list(hetznerMachines, selection);
  // A member that has lost its labels is still a member.
  const names = new Set(listed.map(({ metadata }) => metadata.name));
  const unlisted = cachedMembers(reconciliation).members.filter(({ metadata }) => !names.has(metadata.name));
  const found = await Promise.all(
    unlisted.map(({ metadata }) => context.kube.get(hetznerMachines, metadata, { signal })),
  );
  const members = [...listed, ...found.flatMap((member) => member ?? [])].filter(
    (member) => ownerName(member, hetznerMachinePools) === pool.metadata.name,
  );
  const memberNames = new Set(members.map(({ metadata }) => metadata.name));
  const isOurs = (machine: Machine): boolean =>
    memberNames.has(machine.spec.infrastructureRef.name) ||
    (machinePool !== undefined && ownerName(machine, machinePools) === machinePool);
  return membersOf(members, (await context.kube.list(machines, selection)).filter(isOurs));
}

/** Machines that would wait for ever, as their HetznerMachine was deleted in their place. */
export function strandedMachines({ members, machines: byMember }: Members): Machine[] {
  const staying = new Set(members.filter((member) => !isDeleting(member)).map(({ metadata }) => metadata.name));
  return [...byMember]
    .filter(([name, machine]) => !staying.has(name) && !isDeleting(machine))
    .map(([, machine]) => machine);
}

export function providerIDsOf({ members }: Members): string[] {
  return members.flatMap(({ spec }) => spec.providerID || []).toSorted();
}

/** Since when the member's Node is ready. */
export function readySinceMs(member: HetznerMachine, machine: Machine | undefined): number | undefined {
  const condition = getCondition(machine?.status?.conditions, "Ready");
  const isStopped = getCondition(member.status?.conditions, "Ready")?.reason === "ServerStopped";
  const isReady = condition?.status === "True" && machine?.status?.nodeRef && !isStopped;
  return isReady ? Date.parse(condition.lastTransitionTime) : undefined;
}

/** A Node that turned ready after `readyByMs` is too new to count as available. */
export function describeMember(
  member: HetznerMachine,
  machine: Machine | undefined,
  { outdated, readyByMs }: { outdated: boolean; readyByMs: number },
): Member {
  return {
    name: member.metadata.name,
    createdAtMs: Date.parse(member.metadata.creationTimestamp ?? ""),
    domain: domainOf(member),
    state: stateOf(member, machine, readyByMs),
    deleting: isDeleting(member) || isDeleting(machine),
    outdated,
    marked: [member, machine].some((object) => hasAnnotation(object, DELETE_MACHINE_ANNOTATION)),
  };
}

function stateOf(member: HetznerMachine, machine: Machine | undefined, readyByMs: number): Member["state"] {
  const isFalse = (type: string): boolean => getCondition(machine?.status?.conditions, type)?.status === "False";
  if (getCondition(member.status?.conditions, "Ready")?.reason === "ServerGone") return "gone";
  if (isFalse("HealthCheckSucceeded") && isFalse("OwnerRemediated")) return "failed";
  if (!member.spec.providerID) return "pending";
  const sinceMs = readySinceMs(member, machine);
  return sinceMs !== undefined && sinceMs <= readyByMs ? "available" : "unavailable";
}
