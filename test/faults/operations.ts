// Moves, backups and restores.
import { BLOCK_MOVE_ANNOTATION, DELETE_FOR_MOVE_ANNOTATION } from "../../api/names.ts";
import { hetznerMachines } from "../../controllers/pool/members.ts";
import * as kinds from "../../controllers/shared/objects/index.ts";
import { type KubeObject, type Resource, secrets } from "../../runtime/index.ts";
import type { Operation } from "./plan/step.ts";
import type { Site } from "./site.ts";
import { Store } from "./store.ts";
import { reasonOf } from "./users/life.ts";
import { remediations } from "./users/machines.ts";
import type { World } from "./world.ts";

/** Owners come before what they own. */
const MOVED: readonly Resource[] = [
  kinds.clusters,
  kinds.hetznerClusters,
  kinds.machinePools,
  kinds.hetznerMachinePools,
  kinds.machines,
  hetznerMachines,
  remediations,
];

export function managementStore({ stage, namespace }: Site): Store {
  return new Store(stage.etcd, namespace, [...MOVED, secrets]);
}

export async function operate(world: World, operation: Exclude<Operation, { do: "wait for calm" }>): Promise<void> {
  const { fleet, backups } = world;
  if (operation.do === "move") return move(world);
  if (operation.do === "restore management") return restoreManagement(world, operation.manager);
  if (operation.do === "restore workload") return restoreWorkload(world, operation.reapplyAfterS);
  await world.until("The clusters are not provisioned", () => unprovisioned(world));
  if (operation.do === "back up workload") backups.workload = await fleet.inTurn(() => fleet.workload.store.backUp());
  else backups.management = await fleet.inTurn(() => managementStore(world).backUp());
}

function unprovisioned({ fleet }: World): string[] {
  const waiting = fleet.present.filter(({ state, written }) => state !== "wanted" || !written.provisioned);
  return waiting.map(({ design, state, object }) => `Cluster ${design.cluster} is ${state}: ${reasonOf(object)}`);
}

async function restoreWorkload({ fleet, backups, clock, underWay }: World, reapplyAfterS: number): Promise<void> {
  const [life, backup] = [fleet.wanted("red"), backups.workload];
  if (!life || !backup) throw new Error("The schedule restores a workload cluster without a backup");
  await fleet.inTurn(() => fleet.workload.restore(life, backup));
  const reapply = (): void =>
    life.apps.filter(({ state }) => state === "lost").forEach((app) => (app.state = "wanted"));
  underWay.push(clock.sleep(reapplyAfterS * 1000).then(reapply));
}

async function restoreManagement(world: World, manager: "restarts" | "keeps running"): Promise<void> {
  const { fleet, managers, backups, stage, namespace, clock } = world;
  const backup = backups.management;
  if (!backup) throw new Error("The schedule restores the management cluster without a backup");
  const restore = async (): Promise<number> => {
    if (manager === "restarts") managers.kill();
    const before = await stage.kube.list(hetznerMachines, { namespace });
    const revision = await managementStore(world).restore(backup);
    await fleet.reload();
    fleet.machines.noteRestore(before);
    for (const { illness } of fleet.members) if (illness) illness.sinceMs = clock.now();
    return revision;
  };
  await managers.duringRestore(() => fleet.inTurn(restore));
}

/** Like clusterctl, it pauses the clusters, and gives up while anything is being deleted. The user then tries again. */
async function move(world: World): Promise<void> {
  const { fleet } = world;
  const deleting = (): string[] =>
    fleet.machines.infra
      .list()
      .flatMap(({ metadata }) => (metadata.deletionTimestamp ? `${metadata.name} is being deleted` : []));
  for (let moved = false; !moved;) {
    await world.until("The clusters cannot be moved", () => [...unprovisioned(world), ...deleting()]);
    for (const life of fleet.present) life.pauses += 1;
    await world.until("The clusters do not come to rest for the move", () => unpaused(world));
    moved = await fleet.inTurn(() => transfer(world));
    for (const life of fleet.present) life.pauses -= 1;
    await fleet.reconcile();
  }
}

function unpaused({ fleet }: World): string[] {
  const { infra, pools } = fleet.machines;
  return [...fleet.present.flatMap(({ object }) => object ?? []), ...pools.list(), ...infra.list()]
    .filter((it) => reasonOf(it, "Paused") !== "Paused" || it.metadata.annotations?.[BLOCK_MOVE_ANNOTATION])
    .map(({ kind, metadata }) => `${kind} ${metadata.name} is not paused, or blocks the move`);
}

/**
 * One namespace stands for both management clusters, so the objects leave before they arrive. Each manager sees what
 * it would in a real move: the first their deletion, and the second their creation, with new UIDs and no status.
 */
async function transfer({ stage: { kube }, namespace, managers, fleet }: World): Promise<boolean> {
  const lists = await Promise.all(MOVED.map((resource) => kube.list(resource, { namespace })));
  const found = MOVED.flatMap((resource, index) => (lists[index] ?? []).map((object) => ({ resource, object })));
  if (found.some(({ object }) => object.metadata.deletionTimestamp)) return false;
  for (const { resource, object } of found.toReversed()) {
    const { metadata } = object;
    await kube.mergePatch(resource, metadata, { metadata: { annotations: { [DELETE_FOR_MOVE_ANNOTATION]: "" } } });
    await kube.delete(resource, metadata);
    if (metadata.finalizers?.length) await kube.mergePatch(resource, metadata, { metadata: { finalizers: null } });
  }
  managers.kill();
  const uids = new Map<string | undefined, string | undefined>();
  for (const { resource, object } of found)
    uids.set(object.metadata.uid, (await kube.create(resource, copyOf(object, uids))).metadata.uid);
  await fleet.reload();
  return true;
}

function copyOf(object: KubeObject, uids: ReadonlyMap<string | undefined, string | undefined>): KubeObject {
  const ownerReferences = object.metadata.ownerReferences?.map((it) => ({ ...it, uid: uids.get(it.uid) ?? it.uid }));
  return { ...object, metadata: { ...object.metadata, uid: undefined, resourceVersion: undefined, ownerReferences } };
}
