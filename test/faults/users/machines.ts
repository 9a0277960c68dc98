import type { HetznerMachine } from "../../../api/v1beta2/index.ts";
import { hetznerMachines } from "../../../controllers/pool/members.ts";
import { hetznerMachinePools, machinePools, machines, ours } from "../../../controllers/shared/objects/index.ts";
import { LABEL } from "../../../hetzner/ownership.ts";
import { getCondition, isAlreadyExists, type KubeObject } from "../../../runtime/index.ts";
import type { Project } from "../../../simulator/index.ts";
import type { TestCluster, TestMachine } from "../../support/scenario/cluster.ts";
import { setConditions, TestPool } from "../../support/scenario/pool.ts";
import { reportUnhealthy } from "../../support/scenario/remediation.ts";
import { machineName } from "../foreign.ts";
import type { Design } from "../plan/step.ts";
import { type Site, View } from "../site.ts";
import type { Listeners } from "./fleet.ts";
import { type Illness, type Life, type Member, type Pool, reasonOf } from "./life.ts";
import { machineSpecOf } from "./manifests.ts";

export const remediations = ours("HetznerRemediation");

/** Does what Cluster API's controllers do for Machines, MachinePools and health checks. */
export class Machines {
  readonly infra;
  readonly pools;
  /** The machines that a restore has lost, by name. Their servers may run on. */
  readonly lost = new Map<string, KubeObject["metadata"]>();
  /** Those that a restore took back to before their finalizer. Nothing holds them until the manager has seen them. */
  readonly #unheld = new Set<string>();
  readonly #machines;
  readonly #site: Site;
  readonly #listeners: Listeners;
  readonly #hasPools: boolean;
  readonly #counts = new Map<string, number>();

  constructor(site: Site, designs: readonly Design[], listeners: Listeners) {
    this.#site = site;
    this.#listeners = listeners;
    this.#hasPools = designs.some(({ pool }) => pool);
    this.infra = new View(site, hetznerMachines);
    this.pools = new View(site, hetznerMachinePools);
    this.#machines = new View(site, machines);
  }

  add(life: Life, controlPlane: boolean, replaces?: Member): void {
    const { cluster } = life.design;
    const ordinal = (this.#counts.get(cluster) ?? 0) + 1;
    this.#counts.set(cluster, ordinal);
    const name = machineName(this.#site.namespace, cluster, ordinal);
    life.members.push({ name, controlPlane, state: "wanted", replaces });
  }

  poolMembers({ pool }: Life): HetznerMachine[] {
    return this.infra.list().filter((member) => isInPool(member, pool));
  }

  async reconcile(life: Life, cluster: TestCluster): Promise<void> {
    for (const member of life.members) if (member.state !== "gone") await this.#reconcileMachine(life, cluster, member);
    if (life.pool && life.pool.state !== "gone") await this.#reconcilePool(life, cluster, life.pool);
    if (this.lost.size + this.#unheld.size > 0) this.#deleteOrphans(life);
  }

  /** After a restore, what has come back is deleted again, and what is missing is replaced under a new name. */
  async reload(lives: readonly Life[]): Promise<void> {
    await Promise.all([this.infra.reload(), this.#machines.reload(), this.#hasPools && this.pools.reload()]);
    for (const life of lives) {
      if (life.pool) life.pool.playedAt = undefined;
      for (const member of life.members.filter(({ handle }) => handle)) {
        const { state, illness, controlPlane, replaces } = member;
        member.object = this.infra.get(member.name);
        if (illness) illness.reported = undefined;
        if (!this.#machines.get(member.name)) member.state = "gone";
        else if (state !== "wanted") member.state = "unwanted";
        if (state === "wanted" && member.state === "gone") this.add(life, controlPlane, replaces);
      }
    }
  }

  /** `before` are the machines from just before a restore. Call it after `reload`. */
  noteRestore(before: readonly HetznerMachine[]): void {
    for (const { metadata } of before) {
      const restored = this.infra.get(metadata.name);
      if (!restored) this.lost.set(metadata.name, metadata);
      else if (!restored.metadata.finalizers?.length) this.#unheld.add(metadata.name);
    }
  }

  stop(): void {
    for (const view of [this.infra, this.pools, this.#machines]) view.stop();
  }

  async #reconcileMachine(life: Life, cluster: TestCluster, member: Member): Promise<void> {
    const { name, controlPlane, replaces, illness } = member;
    const handle = (member.handle ??= await cluster.addMachine(name, {
      controlPlane,
      spec: machineSpecOf(life.design),
    }));
    const object = this.infra.get(name);
    member.object = object ?? member.object;
    if (replaces?.state === "wanted" && reasonOf(object) === "Ready") replaces.state = "unwanted";
    if (member.state === "wanted" && life.state === "wanted") {
      const isHandedOver = getCondition(this.#machines.get(name)?.status?.conditions, "OwnerRemediated") !== undefined;
      if (isHandedOver || reasonOf(object) === "ServerGone") {
        member.state = "unwanted";
        this.add(life, controlPlane, replaces);
      } else if (illness) await checkHealth(handle, illness);
    }
    if (member.state === "unwanted" || (member.state === "wanted" && life.state !== "wanted")) {
      member.state = "deleting";
      member.wasDeleted = true;
      await handle.drain();
      await handle.delete();
    } else if (member.state === "deleting" && !object && (member.object || !(await handle.find()))) {
      member.state = "gone";
      if (!this.infra.wentUnheld(name) && !this.#isOrphaned(name)) this.#listeners.released(member);
      await handle.kube.mergePatch(machines, handle, { metadata: { finalizers: null } });
      if (illness) await handle.kube.delete(remediations, handle);
    }
  }

  async #reconcilePool(life: Life, cluster: TestCluster, pool: Pool): Promise<void> {
    const { kube } = cluster;
    const { replicas, type } = pool;
    const wish = `${replicas} ${type}`;
    if (!pool.handle) {
      const name = machineName(this.#site.namespace, life.design.cluster, "pool");
      pool.handle = await TestPool.unattended(cluster, {
        name,
        replicas,
        spec: { ...machineSpecOf(life.design), type },
      });
    } else if (pool.state === "wanted" && life.written.pool !== wish) {
      await Promise.all([pool.handle.ask({ replicas }), pool.handle.changeTemplate({ type })]);
    }
    life.written.pool = wish;
    const { handle } = pool;
    if (life.state !== "wanted" && pool.state === "wanted") {
      pool.state = "deleting";
      await kube.delete(hetznerMachinePools, handle);
    }
    const version = this.infra.version + this.#machines.version + this.pools.version;
    const owners = this.#machines.list().filter((machine) => isInPool(machine, pool));
    const members = this.poolMembers(life);
    if (version !== pool.playedAt) await handle.play(owners, members);
    pool.playedAt = version;
    if (pool.state !== "deleting" || this.pools.get(handle.name) || (await handle.find())) return;
    // The garbage collector would take what the pool has left.
    for (const { metadata } of owners) if (!metadata.deletionTimestamp) await kube.delete(machines, metadata);
    if (owners.length + members.length > 0) return;
    pool.state = "gone";
    await kube.delete(machinePools, handle);
  }

  #isOrphaned(name: string): boolean {
    const last = this.infra.deleted.get(name);
    return this.lost.has(name) || (this.#unheld.has(name) && last !== undefined && !last.metadata.deletionTimestamp);
  }

  /** The user does as the condition says, and deletes the servers of lost machines by hand. */
  #deleteOrphans({ object }: Life): void {
    const { project } = this.#site;
    const isTold = getCondition(object?.status?.conditions, "ServersAccountedFor")?.status === "False";
    if (!isTold && reasonOf(object) !== "ServersRemain") return;
    for (const { id, labels } of project.servers) {
      const isOurs = labels[LABEL.clusterID] === object?.spec.clusterID;
      if (isOurs && this.#isOrphaned(labels[LABEL.owner] ?? "")) deleteByHand(project, id);
    }
  }
}

/** Hetzner lets nobody delete a server while an action runs on it. */
export function deleteByHand(project: Project, serverID: number): void {
  if (project.server(serverID)?.locked === false) project.asUser("DELETE", `/servers/${serverID}`);
}

function isInPool({ metadata }: KubeObject, pool: Pool | undefined): boolean {
  return pool?.handle !== undefined && metadata.name.startsWith(pool.handle.name);
}

async function checkHealth(machine: TestMachine, illness: Illness): Promise<void> {
  const verdict = illness.cured ? "well" : "ill";
  if (illness.reported === verdict) return;
  illness.reported = verdict;
  if (illness.cured) {
    await setConditions(machine, machine.name, { HealthCheckSucceeded: "True", NodeHealthy: "True" });
    await machine.kube.delete(remediations, machine);
    return;
  }
  await reportUnhealthy(machine, { retryLimit: illness.retryLimit, timeoutSeconds: 30 }).catch((error: unknown) => {
    if (!isAlreadyExists(error)) throw error;
  });
}
