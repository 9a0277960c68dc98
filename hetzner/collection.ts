import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../lib/clock.ts";
import { RecentMap } from "../lib/recent-map.ts";
import { Serial } from "../lib/serial.ts";
import { actionsIn, type ActionTracker, describeFailure } from "./actions.ts";
import type { Caller } from "./budget.ts";
import { type CloudClient, itemOf, type Query } from "./client.ts";
import { hasCode, HetznerError, unless } from "./errors.ts";
import { MultiMap } from "./multi-map.ts";
import { carries, LABEL, ownershipIn } from "./ownership.ts";
import type { Labels, Resource } from "./wire.ts";

/** How often a reference that resolves to nothing may cause a new list. */
export const MISS_REFRESH_MS = 30_000;
const LONGEST_READ_MS = 60 * 60_000;

export interface Reference {
  readonly id?: number | undefined;
  readonly name?: string | undefined;
}

export interface CollectionOptions<T> {
  client: CloudClient;
  clock: Clock;
  actions: ActionTracker;
  /** The name of one item in replies, such as `load_balancer`. */
  kind: string;
  /** A label that everything in the collection has. Without it the collection holds the whole project. */
  selector?: string | undefined;
  /** Drops what is not needed, and what changes without meaning anything. */
  trim?: (item: T) => T;
  /** `item` is the last known state of something that appeared, changed or went. */
  onChange(item: T): void;
}

export interface CreateRequest {
  readonly name: string;
  readonly labels: Labels;
  readonly [field: string]: unknown;
}

/** The cache of one kind of resource, fed by lists and by the replies to our own writes. */
export class Collection<T extends Resource> {
  readonly kind: string;
  protected readonly options: CollectionOptions<T>;
  protected readonly path: string;
  readonly #items = new Map<number, T>();
  readonly #byCluster = new MultiMap<string, number>();
  /** When the request began that last told us about each ID, so that a slower, older reply cannot undo it. */
  readonly #knownAt = new Map<number, number>();
  readonly #writes = new Serial<number>();
  readonly #createActions = new RecentMap<number, number>(2000);
  #lastStamp = 0;
  #invalidatedAtMs = -Infinity;
  #listedAtMs: number | undefined;
  #listing: Promise<void> | undefined;
  /** Set while lists fail one after another. */
  #failed: { error: HetznerError; times: number; atMs: number } | undefined;

  constructor(options: CollectionOptions<T>) {
    this.options = options;
    this.kind = options.kind;
    this.path = `/${options.kind}s`;
  }

  /** When the last complete list began. */
  get listedAtMs(): number | undefined {
    return this.#listedAtMs;
  }

  /** Lists keep failing. The breaker misses that when only a later page fails. */
  get unlistable(): boolean {
    return (this.#failed?.times ?? 0) > 1;
  }

  get size(): number {
    return this.#items.size;
  }

  /** Makes sure that a complete list began within `maxAgeMs`. Callers at the same time share one. */
  async load(caller: Caller, maxAgeMs = Infinity): Promise<void> {
    const oldestMs = Math.max(this.stamp() - maxAgeMs, this.#invalidatedAtMs);
    while (this.#listedAtMs === undefined || this.#listedAtMs < oldestMs) {
      this.#listing ??= this.#listUnlessFailing(caller).finally(() => (this.#listing = undefined));
      await this.#listing;
    }
  }

  /** Hetzner refused something that the cache showed: it is listed again when next needed, at a bounded rate. */
  invalidate(): void {
    this.#invalidatedAtMs = this.stamp() - MISS_REFRESH_MS;
  }

  all(): T[] {
    return [...this.#items.values()];
  }

  get(id: number): T | undefined {
    return this.#items.get(id);
  }

  /** The cached items that carry all of `labels`, which must hold a cluster ID, oldest first. */
  owned(labels: Labels): T[] {
    const ids = this.#byCluster.get(labels[LABEL.clusterID]).toSorted((a, b) => a - b);
    return ids.flatMap((id) => this.#items.get(id) ?? []).filter((item) => carries(item, labels));
  }

  /** Finds what a user named, listing again on a miss at a bounded rate. */
  async resolve({ id, name }: Reference, caller: Caller): Promise<T | undefined> {
    const find = (): T | undefined => (id === undefined ? this.all().find((item) => item.name === name) : this.get(id));
    await this.load(caller);
    if (!find()) await this.load(caller, MISS_REFRESH_MS);
    return find();
  }

  /** Reads one item afresh. Undefined means that Hetzner answered 404. */
  async read(id: number, caller: Caller): Promise<T | undefined> {
    const startedAt = this.stamp();
    const body = await unless(["not_found"], this.options.client.get(`${this.path}/${id}`, {}, caller));
    const item = body && itemOf<T>(body, this.kind);
    this.learn(id, item, startedAt);
    return item && (this.get(id) ?? item);
  }

  /** Lists afresh what matches `query`, and caches it. */
  async search(query: Query, caller: Caller): Promise<T[]> {
    const startedAt = this.stamp();
    const items = await this.options.client.list<T>(this.path, { ...query, sort: "id:asc" }, caller, this.options.trim);
    for (const item of items) this.learn(item.id, item, startedAt);
    return items;
  }

  /** Sends one create. `Once` is what makes a repeat safe. */
  async create(request: CreateRequest, caller: Caller): Promise<T> {
    const reply = await this.options.client.write("POST", this.path, request, caller);
    const created = itemOf<T>(reply, this.kind);
    for (const action of actionsIn(reply).slice(0, 1)) this.#createActions.set(created.id, action.id);
    this.learn(created.id, created, this.stamp());
    return this.get(created.id) ?? created;
  }

  /** Hetzner's words, if this process created the item and the action of that create failed. */
  async createFailure(id: number, caller: Caller): Promise<string | undefined> {
    const actionID = this.#createActions.get(id);
    const reply =
      actionID && (await unless(["not_found"], this.options.client.get(`/actions/${actionID}`, {}, caller)));
    const [action] = reply ? actionsIn(reply) : [];
    return action?.status === "error" ? describeFailure(action) : undefined;
  }

  /** Throws while a write is bound to fail. */
  requireWritable(): void {
    this.options.client.breaker.check(true);
  }

  /**
   * Sets the name or changes labels. Hetzner replaces all labels at once, so `relabel` gets the current ones.
   * `labels` saves that read, for a caller that has just listed the item.
   */
  update(
    id: number,
    change: { name?: string; labels?: Labels; relabel?: (labels: Labels) => Labels },
    caller: Caller,
  ): Promise<T> {
    return this.#writes.run(id, async () => {
      const current = change.relabel && (await this.read(id, caller));
      if (change.relabel && !current) throw new HetznerError("not_found", `The ${this.noun} ${id} no longer exists.`);
      const body = { name: change.name, labels: current ? change.relabel?.(current.labels) : change.labels };
      const updated = itemOf<T>(await this.options.client.write("PUT", `${this.path}/${id}`, body, caller), this.kind);
      this.learn(id, updated, this.stamp());
      return this.get(id) ?? updated;
    });
  }

  /**
   * Runs an action to its end, one at a time per resource. `expect` gives the item as a success leaves it, which
   * saves reading it back. After a failure the item is read afresh, as the cache may be what misled the caller.
   */
  act(id: number, command: string, body: object, caller: Caller, expect?: (item: T) => T): Promise<void> {
    return this.#writes.run(id, async () => {
      try {
        const reply = await this.options.client.write("POST", `${this.path}/${id}/actions/${command}`, body, caller);
        await Promise.all(actionsIn(reply).map((action) => this.options.actions.wait(action)));
      } catch (error) {
        if (!hasCode(error, "budget_exhausted")) await this.read(id, caller).catch(() => {});
        throw error;
      }
      const cached = this.get(id);
      if (expect && cached) this.learn(id, expect(cached), this.stamp());
      else await this.read(id, caller);
    });
  }

  /** Deletes, and waits for the action if there is one. Something that is already gone counts as deleted. */
  delete(id: number, caller: Caller): Promise<void> {
    return this.#writes.run(id, async () => {
      const reply = await unless(
        ["not_found"],
        this.options.client.write("DELETE", `${this.path}/${id}`, undefined, caller),
      );
      await Promise.all(actionsIn(reply ?? {}).map((action) => this.options.actions.wait(action)));
      this.learn(id, undefined, this.stamp());
    });
  }

  /** The kind in plain words. */
  get noun(): string {
    return this.kind.replaceAll("_", " ");
  }

  /** The cached item of that name, whoever owns it. */
  holderOf(name: string): T | undefined {
    return this.all().find((item) => item.name === name);
  }

  /** The time, made strictly increasing so that it also orders things within one millisecond. */
  protected stamp(): number {
    this.#lastStamp = Math.max(this.options.clock.now(), this.#lastStamp + 0.001);
    return this.#lastStamp;
  }

  /** A list alone never proves absence: a deletion between two pages hides a live item, and lists can lag. */
  protected async confirmMissing(candidates: readonly T[], listedAt: number, caller: Caller): Promise<void> {
    for (const { id } of candidates) if ((this.#knownAt.get(id) ?? 0) < listedAt) await this.read(id, caller);
  }

  protected learn(id: number, reply: T | undefined, asOf: number): void {
    if ((this.#knownAt.get(id) ?? 0) > asOf) return;
    this.#knownAt.set(id, asOf);
    const before = this.#items.get(id);
    const { selector, trim } = this.options;
    const belongs = reply && (selector === undefined || selector in reply.labels);
    const after = belongs ? (trim?.(reply) ?? reply) : undefined;
    if (isDeepStrictEqual(before, after)) return;
    if (before) this.#byCluster.remove(before.labels[LABEL.clusterID], id);
    if (after) {
      this.#items.set(id, after);
      this.#byCluster.add(after.labels[LABEL.clusterID], id);
    } else this.#items.delete(id);
    this.changed(before, after);
  }

  protected changed(before: T | undefined, after: T | undefined): void {
    if (before && !(after && carries(after, ownershipIn(before.labels)))) this.options.onChange(before);
    if (after) this.options.onChange(after);
  }

  /** Without the pause, each waiting reconciler would pay for the first pages again. */
  async #listUnlessFailing(caller: Caller): Promise<void> {
    const { clock } = this.options;
    const { error, times = 0, atMs = 0 } = this.#failed ?? {};
    if (times > 1 && clock.now() < atMs + Math.min(MISS_REFRESH_MS, 1000 * 2 ** times)) throw error;
    try {
      await this.#list(caller);
      this.#failed = undefined;
    } catch (cause) {
      if (cause instanceof HetznerError && cause.unclear)
        this.#failed = { error: cause, times: times + 1, atMs: clock.now() };
      throw cause;
    }
  }

  async #list(caller: Caller): Promise<void> {
    const startedMs = this.stamp();
    await this.search({ label_selector: this.options.selector }, caller);
    await this.confirmMissing(this.all(), startedMs, caller);
    this.#listedAtMs = startedMs;
    const expiredMs = startedMs - LONGEST_READ_MS;
    for (const [id, atMs] of this.#knownAt) if (atMs < expiredMs) this.#knownAt.delete(id);
  }
}
