import type { HetznerCluster, HetznerMachine } from "../../api/v1beta2/index.ts";
import {
  clusters,
  hetznerClusters,
  infraMachines,
  machines,
  TRUST_TOKEN_ANNOTATION,
} from "../../controllers/shared/objects/index.ts";
import { LABEL } from "../../hetzner/ownership.ts";
import { tokenFingerprint } from "../../hetzner/project.ts";
import { systemClock } from "../../lib/clock.ts";
import { createLogger, getCondition, Informer, keyOf } from "../../runtime/index.ts";
import type { Project } from "../../simulator/index.ts";
import { setToken, TestCluster, type TestMachine } from "../support/scenario/cluster.ts";
import { resourcesIn } from "./foreign.ts";
import type { Action, ClusterName } from "./schedule.ts";
import type { Stage } from "./stage.ts";

export interface Member {
  readonly name: string;
  readonly controlPlane: boolean;
  /** `unwanted` until the deletion is sent, and `deleting` from just before that. */
  state: "wanted" | "unwanted" | "deleting" | "gone";
  /** In a roll: the machine that goes once this one is ready. */
  replaces?: Member | undefined;
  /** The API server deleted it at once, which it does even if a finalizer arrives during the request. */
  unheld?: boolean;
  handle?: TestMachine;
  /** The last that was seen of it. */
  object?: HetznerMachine;
}

/** One life of a cluster. A name can be used again after a deletion. */
export interface Life {
  readonly design: Extract<Action, { do: "create" }>;
  readonly secret: string;
  readonly members: Member[];
  state: "wanted" | "machines first" | "all at once" | "deleting" | "gone";
  token: string;
  pauses: number;
  /** What has been written to the API server. */
  written: { token?: string; paused?: boolean; provisioned?: boolean; vouchedFor?: string };
  handle?: TestCluster;
  object?: HetznerCluster;
}

export function readyReason(object: HetznerCluster | HetznerMachine | undefined): string | undefined {
  return getCondition(object?.status?.conditions, "Ready")?.reason;
}

/** The clusters that users want, and a stand-in for Cluster API that brings the API server in line with them. */
export class Fleet {
  readonly lives: Life[] = [];
  /** The token that the project's owner hands out at present. */
  token: string;
  readonly #stage: Stage;
  readonly #namespace: string;
  readonly #project: Project;
  readonly #clusters: Informer<HetznerCluster>;
  readonly #machines: Informer<HetznerMachine>;

  constructor(stage: Stage, namespace: string, project: Project) {
    this.#stage = stage;
    this.#namespace = namespace;
    this.#project = project;
    this.token = project.token;
    const logger = createLogger({ level: "error", output: { write: () => {} } });
    const common = { kube: stage.kube, clock: systemClock, logger, namespace, backoff: { baseMs: 200, maxMs: 1000 } };
    this.#clusters = new Informer({ ...common, resource: hetznerClusters });
    this.#machines = new Informer({ ...common, resource: infraMachines("HetznerMachine") });
    this.#machines.onChange(({ type, object: { metadata } }) => {
      const member = this.members.find(({ name }) => name === metadata.name);
      if (member && type === "deleted") member.unheld = metadata.deletionTimestamp === undefined;
    });
  }

  async watch(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#clusters.run(signal), this.#machines.run(signal)]);
  }

  get members(): Member[] {
    return this.lives.flatMap((life) => life.members);
  }

  wanted(name: ClusterName): Life | undefined {
    return this.lives.find((life) => life.design.cluster === name && life.state === "wanted");
  }

  create(design: Life["design"]): void {
    const secret = `token-${this.lives.length}`;
    const life: Life = { design, secret, members: [], state: "wanted", token: this.token, pauses: 0, written: {} };
    this.lives.push(life);
    this.add(life, true);
    this.add(life, false);
  }

  add(life: Life, controlPlane: boolean, replaces?: Member): void {
    const { cluster } = life.design;
    const ordinal = this.members.filter(({ name }) => name.startsWith(cluster)).length + 1;
    life.members.push({ name: `${cluster}-${ordinal}`, controlPlane, state: "wanted", replaces });
  }

  /** One round of Cluster API's work. `released` hears of each object whose finalizer has gone. */
  async reconcile(released: (what: Life | Member) => void): Promise<void> {
    for (const life of this.lives) {
      const first = this.lives.find((each) => each.design.cluster === life.design.cluster && each.state !== "gone");
      if (life === first) await this.#stage.whileUp(() => this.#reconcileCluster(life, released));
    }
  }

  async #reconcileCluster(life: Life, released: (what: Life | Member) => void): Promise<void> {
    const { kube } = this.#stage;
    const { written, token } = life;
    if (written.token !== token) await setToken(kube, this.#namespace, (written.token = token), life.secret);
    const handle = (life.handle ??= await TestCluster.create(kube, this.#namespace, optionsOf(life)));
    const object = this.#clusters.get(keyOf(handle));
    const seen = life.object !== undefined;
    if (object?.spec.hetznerSecretRef?.name === life.secret) life.object = object;
    if (life.pauses > 0 !== Boolean(written.paused)) await handle.pause((written.paused = life.pauses > 0));
    if (!written.provisioned && life.state === "wanted" && life.object?.status?.initialization?.provisioned) {
      written.provisioned = true;
      await handle.markProvisioned();
    }
    for (const member of life.members) await this.#reconcileMachine(life, handle, member, released);
    const machinesGone = life.members.every(({ state }) => state === "gone");
    const machinesGoing = life.members.every(({ state }) => state === "deleting" || state === "gone");
    if ((life.state === "all at once" && machinesGoing) || (life.state === "machines first" && machinesGone)) {
      life.state = "deleting";
      await handle.delete();
    } else if (life.state === "deleting" && machinesGone && !object && (seen || !(await handle.find()))) {
      life.state = "gone";
      released(life);
      await kube.mergePatch(clusters, handle, { metadata: { finalizers: null } });
    } else if (object) await this.#vouchIfEmpty(life, handle);
  }

  async #reconcileMachine(
    life: Life,
    cluster: TestCluster,
    member: Member,
    released: (what: Member) => void,
  ): Promise<void> {
    if (member.state === "gone") return;
    const spec = { fallbackTypes: ["cx33"], placementGroupName: life.design.spread ? "spread" : undefined };
    member.handle ??= await cluster.addMachine(member.name, { controlPlane: member.controlPlane, spec });
    const { handle, replaces } = member;
    const object = this.#machines.get(keyOf(handle));
    const seen = member.object !== undefined;
    member.object = object ?? member.object;
    if (replaces?.state === "wanted" && readyReason(object) === "Ready") replaces.state = "unwanted";
    if (member.state === "wanted" && life.state === "wanted" && readyReason(object) === "ServerGone") {
      // A MachineHealthCheck would do this.
      member.state = "unwanted";
      this.add(life, member.controlPlane);
    }
    if (member.state === "unwanted" || (member.state === "wanted" && life.state !== "wanted")) {
      member.state = "deleting";
      await handle.drain();
      await handle.delete();
    } else if (member.state === "deleting" && !object && (seen || !(await handle.find()))) {
      member.state = "gone";
      if (!member.unheld) released(member);
      await this.#stage.kube.mergePatch(machines, handle, { metadata: { finalizers: null } });
    }
  }

  /** A new token cannot prove itself to a cluster that has nothing in the project, so the user vouches for it. */
  async #vouchIfEmpty({ object, written }: Life, handle: TestCluster): Promise<void> {
    const asked = getCondition(object?.status?.conditions, "CredentialsReady")?.reason === "ProjectMismatch";
    if (!asked || written.token !== this.token || written.vouchedFor === this.token) return;
    if (resourcesIn(this.#project).some(({ labels }) => labels[LABEL.clusterID] === object?.spec.clusterID)) return;
    written.vouchedFor = this.token;
    await handle.patch({ metadata: { annotations: { [TRUST_TOKEN_ANNOTATION]: tokenFingerprint(this.token) } } });
  }
}

function optionsOf({ design, secret }: Life): { name: string; spec: Record<string, unknown> } {
  const spec = {
    hetznerSecretRef: { name: secret, key: { hcloudToken: "hcloud" } },
    hcloudNetwork: { enabled: design.network },
    firewalls: design.firewalls ? { controlPlane: { rules: [] }, workers: { rules: [] } } : undefined,
    hcloudPlacementGroups: design.spread ? [{ name: "spread" }] : undefined,
  };
  return { name: design.cluster, spec };
}
