/**
 * Machines that went without taking their server along.
 *
 * That happens when a finalizer is removed by hand. It also happens when our finalizer arrives during a deletion: the
 * API server accepts it and deletes the object anyway, so a create goes out for a machine that no longer exists. A
 * server without a machine may be another management cluster's, so only having seen the machine go makes it ours to
 * delete. That is recorded on the HetznerCluster at once, for as long as there may be a server.
 */
import { FINALIZER } from "../../api/names.ts";
import type { HetznerCluster, HetznerMachine } from "../../api/v1beta2/index.ts";
import { LABEL, ownerKey } from "../../hetzner/ownership.ts";
import type { Resource } from "../../hetzner/wire.ts";
import { RecentMap } from "../../lib/recent-map.ts";
import { type Change, keyOf, type ReconcileResult } from "../../runtime/index.ts";
import {
  type Context,
  defineController,
  holdOn,
  patchCached,
  type Runnable,
  watch,
} from "../shared/framework/index.ts";
import {
  annotation,
  clusterKeyOf,
  hasAnnotation,
  isDeleting,
  isManagedElsewhere,
  MACHINE_KINDS,
  type MachineKind,
  STATE,
  stateOf,
} from "../shared/objects/index.ts";
import { GRACE_MS } from "../shared/resources/index.ts";
import { type AbandonedCreate, abandonedCreateOf, removeAbandoned } from "./abandoned-create.ts";

const RECHECK_MS = 15_000;
/** Keeps the annotation small. Beyond it, a teardown after a restart asks for a person's word. */
export const MOST_RECORDED = 2000;

interface Departure {
  readonly atMs: number;
  /** Set when the machine went during its create. Its server has served nobody, and is deleted at once. */
  readonly creating?: AbandonedCreate;
}

/** By the owner key of the machine. */
type Departed = Record<string, Departure>;

export class Departures {
  readonly #context: Context;
  /** What this process has seen and not yet settled, by the key of the HetznerCluster. */
  readonly #pending = new Map<string, Map<string, Departure>>();
  /** Every deletion that this process has seen. It covers a server that Hetzner lists very late. */
  readonly #seenAtMs = new RecentMap<string, number>(10_000);

  constructor(context: Context) {
    this.#context = context;
  }

  /** Whether the server's machine was seen to go. A record from a backup says nothing about a newer server of that name. */
  covers(cluster: HetznerCluster, { labels, created }: Resource): boolean {
    const key = labels[LABEL.ownerKey] ?? "";
    const atMs = this.#seenAtMs.get(key) ?? stateOf<Departed>(cluster, STATE.departed)[key]?.atMs;
    return atMs !== undefined && Date.parse(created) <= atMs + GRACE_MS;
  }

  controller(): Runnable {
    const { caches } = this.#context;
    return defineController(this.#context, {
      name: "departures",
      informer: caches.hetznerClusters,
      concurrency: this.#context.options.clusterConcurrency,
      despite: ["managedElsewhere"],
      watches: [
        watch(
          caches.hetznerClusters,
          ({ key, object }) => (this.#pending.has(key) || hasAnnotation(object, STATE.departed)) && key,
        ),
        watch(caches.clusters, ({ key }) => caches.hetznerClusterOf(key), { reads: ({ spec }) => spec?.paused }),
        ...MACHINE_KINDS.map((kind) => watch(caches.infraMachines[kind], (change) => this.#note(kind, change))),
      ],
      run: (cluster, signal) => this.#settle(cluster, signal),
      otherwise: (key) => {
        if (!caches.hetznerClusters.get(key)) this.#pending.delete(key);
      },
    });
  }

  /** Returns the HetznerCluster if there is something to record. */
  #note(kind: MachineKind, { type, object, inferred }: Change<HetznerMachine>): HetznerCluster | undefined {
    const { caches, clock } = this.#context;
    // A machine that a new list merely lacks may have been lost in a restore of etcd.
    if (type !== "deleted" || inferred || holdOn(this.#context, object, ["handover", "paused"])) return undefined;
    const { namespace = "", name, finalizers } = object.metadata;
    const key = ownerKey(namespace, { kind, name });
    this.#seenAtMs.set(key, clock.wallTime());
    const cluster = caches.hetznerClusterOf(clusterKeyOf(object));
    const overtaken =
      hasAnnotation(object, STATE.creating) &&
      !object.spec.providerID &&
      !isDeleting(object) &&
      finalizers?.includes(FINALIZER);
    if (!cluster || !(overtaken || this.#mayHaveServer(cluster, key))) return undefined;
    const creating = overtaken ? abandonedCreateOf(object) : undefined;
    const pending = this.#pending.get(keyOf(cluster)) ?? new Map<string, Departure>();
    this.#pending.set(keyOf(cluster), pending.set(key, { atMs: clock.wallTime(), ...(creating && { creating }) }));
    return cluster;
  }

  /** By the inventory. While there is none, anything may exist. */
  #mayHaveServer(cluster: HetznerCluster, key: string): boolean {
    const servers = this.#context.projects.heldBy(keyOf(cluster))?.servers;
    return servers?.listedAtMs === undefined || servers.ofOwner(key).length > 0;
  }

  async #settle(cluster: HetznerCluster, signal: AbortSignal): Promise<ReconcileResult> {
    const pending = this.#pending.get(keyOf(cluster)) ?? new Map<string, Departure>();
    const departed = new Map([...Object.entries(stateOf<Departed>(cluster, STATE.departed) as Departed), ...pending]);
    const stored = await this.#store(cluster, departed, signal);
    for (const [key, departure] of departed) {
      const isOpen = departure.creating
        ? !(await removeAbandoned(this.#context, stored, departure.creating, signal))
        : !isManagedElsewhere(cluster) && this.#mayHaveServer(cluster, key);
      if (!isOpen) departed.delete(key);
      if (pending.get(key) === departure && (!isOpen || !isManagedElsewhere(cluster))) pending.delete(key);
    }
    if (pending.size === 0) this.#pending.delete(keyOf(cluster));
    await this.#store(stored, departed, signal);
    return { requeueAfterMs: departed.size > 0 ? RECHECK_MS : undefined };
  }

  /** A managed-by HetznerCluster is never written to, so its departures last only as long as this process. */
  async #store(
    cluster: HetznerCluster,
    departed: Map<string, Departure>,
    signal: AbortSignal,
  ): Promise<HetznerCluster> {
    const text = departed.size > 0 ? JSON.stringify(Object.fromEntries([...departed].slice(-MOST_RECORDED))) : "";
    if (isManagedElsewhere(cluster) || text === (annotation(cluster, STATE.departed) ?? "")) return cluster;
    const patch = { metadata: { uid: cluster.metadata.uid, annotations: { [STATE.departed]: text } } };
    return patchCached(this.#context, this.#context.caches.hetznerClusters, cluster, patch, { signal });
  }
}
