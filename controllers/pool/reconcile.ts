import { PAUSED_ANNOTATION } from "../../api/names.ts";
import type { HetznerMachinePool } from "../../api/v1beta2/index.ts";
import { keyOf, KubeError, ready, stalled, waiting } from "../../runtime/index.ts";
import { type MachinePool, machinePools, ownerName } from "../shared/kinds.ts";
import type { Pass } from "../shared/pass.ts";
import type { Result } from "../shared/reasons.ts";
import { hasAnnotation, isDeleting } from "../shared/state.ts";
import { bootstrapRevision } from "./bootstrap.ts";
import { createMember, propagateMetadata, removeMember, removeStrandedMachines } from "./changes.ts";
import type { Blueprint } from "./drift.ts";
import { cachedRoster, hetznerMachines, liveRoster, providerIDsOf, strandedMachines } from "./members.ts";
import type { Plan } from "./plan.ts";
import { reportPool } from "./status.ts";
import { type Survey, surveyPool } from "./survey.ts";

type PoolPass = Pass<HetznerMachinePool>;

/** Creates in one pass. A large pool then shows its progress, and notices a change of mind. */
const CREATES_PER_PASS = 100;

export async function applyPool(pass: PoolPass): Promise<Result> {
  const owner = machinePoolOf(pass);
  if (owner.state !== "ready") return owner;
  const machinePool = owner.status;
  await publishServers(pass);
  if (isDeleting(machinePool) || isDeleting(pass.context.caches.clusterOf(pass.object))) {
    return waiting("Deleting", "The MachinePool or its Cluster is being deleted.");
  }
  const bootstrap = await bootstrapRevision(pass, machinePool);
  if (bootstrap.state !== "ready") return bootstrap;
  const blueprint = blueprintOf(pass, machinePool, bootstrap.status);

  const cached = await surveyPool(pass, machinePool, blueprint, cachedRoster(pass));
  if (cached.state !== "ready") return cached;
  await propagateMetadata(pass, machinePool, cached.status.roster);
  if (!callsForChange(cached.status)) return reportPool(pass, blueprint, cached.status);

  const live = await surveyPool(pass, machinePool, blueprint, await liveRoster(pass));
  if (live.state !== "ready") return live;
  await shrink(pass, live.status);
  const grown = await grow(pass, machinePool, blueprint, live.status.plan);
  const outcome = reportPool(pass, blueprint, live.status);
  return grown.state === "ready" ? outcome : grown;
}

/** Sees every member off, through its Machine. */
export async function removePool(pass: PoolPass): Promise<Result> {
  const roster = await liveRoster(pass);
  for (const { metadata } of roster.members) await removeMember(pass, roster, metadata.name);
  await removeStrandedMachines(pass, roster);
  const { length } = roster.members;
  return length === 0 ? ready() : waiting("Deleting", `Machines that are still being deleted: ${length}.`, 30_000);
}

function machinePoolOf({ context, object }: PoolPass): Result<MachinePool> {
  const name = ownerName(object, machinePools) ?? "";
  const machinePool = context.caches.pools?.machinePools.get(keyOf({ namespace: object.metadata.namespace, name }));
  if (!machinePool) return waiting("WaitingForMachinePool", "No MachinePool owns this pool yet.");
  const ref = machinePool.spec.template.spec.infrastructureRef;
  if (ref.kind !== object.kind || ref.name !== object.metadata.name) {
    return waiting(
      "WaitingForMachinePool",
      `MachinePool ${name} now uses ${ref.kind} ${ref.name}. Delete this pool to remove its servers.`,
    );
  }
  return hasAnnotation(machinePool, PAUSED_ANNOTATION)
    ? waiting("Paused", `MachinePool ${name} is paused.`)
    : ready(machinePool);
}

/** Cluster API deletes the Node of an ID that leaves the list, without a drain, so no cache is believed on that. */
async function publishServers(pass: PoolPass): Promise<void> {
  const cached = new Set(providerIDsOf(cachedRoster(pass)));
  const shrinks = pass.object.spec.providerIDList?.some((id) => !cached.has(id));
  const providerIDList = shrinks ? providerIDsOf(await liveRoster(pass)) : [...cached];
  await pass.store({ finalizer: true, spec: { providerIDList } });
  // While `ready` is false Cluster API copies neither the list nor the count, so progress shows in conditions only.
  Object.assign(pass.status, {
    ready: true,
    initialization: { provisioned: true },
    infrastructureMachineKind: hetznerMachines.kind,
    replicas: providerIDList.length,
  });
}

function blueprintOf({ context, object }: PoolPass, { spec }: MachinePool, bootstrap: string): Blueprint {
  const { failureDomain, version } = spec.template.spec;
  return {
    spec: object.spec.template.spec,
    version,
    bootstrap,
    domains: [...new Set(spec.failureDomains?.length ? spec.failureDomains : failureDomain ? [failureDomain] : [])],
    clusterDomains: context.caches.clusterOf(object)?.status?.failureDomains?.map(({ name }) => name) ?? [],
  };
}

function callsForChange({ plan, roster }: Survey): boolean {
  return plan.create.length + plan.remove.length + strandedMachines(roster).length > 0;
}

async function shrink(pass: PoolPass, { roster, plan, drift }: Survey): Promise<void> {
  await removeStrandedMachines(pass, roster);
  for (const { member, cause } of plan.remove) {
    await removeMember(pass, roster, member.name);
    const why = cause === "outdated" ? `${cause} (${drift.get(member.name)})` : cause;
    pass.context.events.normal(pass.object, "RemovingMachine", `Removing ${member.name}: ${why}.`);
  }
}

async function grow(pass: PoolPass, machinePool: MachinePool, blueprint: Blueprint, plan: Plan): Promise<Result> {
  try {
    for (const domain of plan.create.slice(0, CREATES_PER_PASS))
      await createMember(pass, machinePool, blueprint, domain);
    return ready();
  } catch (error) {
    if (!(error instanceof KubeError) || ![400, 403, 422].includes(error.status)) throw error;
    // The message quotes the member's random name, and would differ each time.
    return stalled("MemberRefused", error.message.replace(/"[a-z0-9-]+-[a-z0-9]{5}" /, ""), 60_000);
  }
}
