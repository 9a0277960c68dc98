import { BootWatch } from "./boot-watch.ts";
import type { Caller } from "./budget.ts";
import { itemsOf, PAGE_SIZE } from "./client.ts";
import { Collection, type CollectionOptions, type CreateRequest } from "./collection.ts";
import { unless } from "./errors.ts";
import { MultiMap } from "./multi-map.ts";
import { carries, LABEL } from "./ownership.ts";
import type { Action, Labels, PublicAddress, Server } from "./wire.ts";

const IN_TRANSIT = new Set(["initializing", "starting", "stopping", "deleting"]);
const LONGEST_SWEEP_INTERVAL_MS = 15 * 60_000;
/** Deletions that finish within this time are confirmed by one request. */
const GATHER_MS = 500;

export interface ServersOptions extends Omit<CollectionOptions<Server>, "kind" | "trim"> {
  signal: AbortSignal;
  /** The servers of the owner with this key were read afresh, as `look` asked. */
  onRead(key: string): void;
}

/** The project's servers. It follows boots and notices changes made by hand, so that no reconciler has to poll. */
export class Servers extends Collection<Server> {
  readonly #byOwner = new MultiMap<string, number>();
  readonly #byName = new MultiMap<string, number>();
  readonly #byGroup = new MultiMap<number, number>();
  readonly #asked = new Set<string>();
  readonly #readAtMs = new Map<string, number>();
  readonly #deletedAtMs = new Map<number, number>();
  readonly #watch: BootWatch;
  readonly #signal: AbortSignal;
  readonly #onRead: (key: string) => void;

  constructor(options: ServersOptions) {
    super({ ...options, kind: "server", trim: trimServer });
    this.#signal = options.signal;
    this.#onRead = (key) => options.onRead(key);
    this.#watch = new BootWatch({
      clock: options.clock,
      signal: options.signal,
      read: (keys, urgent) => this.#readOwners(keys, urgent),
      inTransit: (key, isNew) =>
        this.#ofKey(key).some(({ status }) => IN_TRANSIT.has(status) || (isNew && status === "off")),
    });
  }

  override owned(labels: Labels): Server[] {
    const key = labels[LABEL.ownerKey];
    return key ? this.#ofKey(key).filter((server) => carries(server, labels)) : super.owned(labels);
  }

  /** The cached server of that name, whoever owns it. */
  override holderOf(name: string): Server | undefined {
    return this.#byName.get(name).flatMap((id) => this.get(id) ?? [])[0];
  }

  inPlacementGroup(groupID: number): number[] {
    return this.#byGroup.get(groupID);
  }

  /** The members that a network or group `listed`, perhaps minutes ago, with the servers that we added or deleted since. */
  currentMembers(listed: readonly number[], ours: readonly number[]): number[] {
    const staying = listed.filter((id) => !this.#deletedAtMs.has(id));
    return [...new Set([...staying, ...ours])].toSorted((a, b) => a - b);
  }

  override async create(request: CreateRequest, caller: Caller): Promise<Server> {
    const server = await super.create(request, caller);
    const key = server.labels[LABEL.ownerKey];
    if (key && server.status === "initializing" && request.start_after_create !== false) this.#watch.followBoot(key);
    return server;
  }

  /** A server leaves the account at once, so its action is not waited for. */
  override async delete(id: number, caller: Caller): Promise<void> {
    await unless(["not_found"], this.options.client.write("DELETE", `/servers/${id}`, undefined, caller));
    this.learn(id, undefined, this.stamp());
    this.#deletedAtMs.set(id, this.options.clock.now());
  }

  /** A server that we have just deleted needs no request to prove its absence. */
  override async read(id: number, caller: Caller): Promise<Server | undefined> {
    return this.#deletedAtMs.has(id) && !this.get(id) ? undefined : super.read(id, caller);
  }

  /** Starts an action, such as `poweron`, without waiting for it. The server is looked at again shortly. */
  async command(server: Server, command: string, body: object | undefined, caller: Caller): Promise<void> {
    try {
      await this.options.client.write("POST", `/servers/${server.id}/actions/${command}`, body, caller);
    } finally {
      const key = server.labels[LABEL.ownerKey];
      if (key) this.look(key, 3000);
    }
  }

  /** The server's latest actions, newest first. */
  async history(id: number, caller: Caller): Promise<Action[]> {
    const reply = await this.options.client.get(
      `/servers/${id}/actions`,
      { sort: "id:desc", per_page: PAGE_SIZE },
      caller,
    );
    return itemsOf<Action>(reply, "actions");
  }

  /** Has an owner's servers read, together with others, and the owner woken afterwards. */
  look(key: string, delayMs: number, urgent = false): void {
    this.#asked.add(key);
    this.#watch.look(key, delayMs, urgent);
  }

  /** Whether a read of the owner's servers began after `sinceMs`. If none did, one is arranged and the owner woken. */
  readSince(key: string, sinceMs: number, urgent = true): boolean {
    if ((this.#readAtMs.get(key) ?? 0) > sinceMs) return true;
    this.look(key, Math.max(0, sinceMs - this.options.clock.now()) + GATHER_MS, urgent);
    return false;
  }

  /**
   * Finds out cheaply whether a server has stopped or vanished: the count of running servers must agree with the
   * cache, give or take those in transit. If it does not, or Hetzner gives none, everything is listed.
   */
  async patrol(caller: Caller): Promise<void> {
    const nowMs = this.options.clock.now();
    for (const [key, atMs] of this.#readAtMs) if (atMs < nowMs - 5 * 60_000) this.#readAtMs.delete(key);
    for (const [id, atMs] of this.#deletedAtMs) if (atMs < nowMs - 5 * 60_000) this.#deletedAtMs.delete(id);
    if (this.listedAtMs === undefined) return;
    const worthCounting = this.size > PAGE_SIZE && nowMs - this.listedAtMs < LONGEST_SWEEP_INTERVAL_MS;
    if (!worthCounting || !(await this.#countAgrees(caller))) return this.load(caller, 0);
    // The count says nothing about servers that were not running.
    for (const { status, labels } of this.all()) {
      const key = labels[LABEL.ownerKey];
      if (key && status !== "running") this.#watch.follow(key);
    }
  }

  protected override changed(before: Server | undefined, after: Server | undefined): void {
    if (before) {
      this.#byOwner.remove(before.labels[LABEL.ownerKey], before.id);
      this.#byName.remove(before.name, before.id);
      this.#byGroup.remove(before.placement_group?.id, before.id);
    }
    if (after) {
      const key = after.labels[LABEL.ownerKey];
      this.#byOwner.add(key, after.id);
      this.#byName.add(after.name, after.id);
      this.#byGroup.add(after.placement_group?.id, after.id);
      if (key && IN_TRANSIT.has(after.status)) this.#watch.follow(key);
    }
    super.changed(before, after);
  }

  async #countAgrees(caller: Caller): Promise<boolean> {
    const tally = (): [running: number, possibly: number] => {
      const statuses = this.all().map((server) => server.status);
      const running = statuses.filter((status) => status === "running").length;
      return [running, running + statuses.filter((status) => IN_TRANSIT.has(status)).length];
    };
    const before = tally();
    const count = await this.options.client.count(
      this.path,
      { label_selector: this.options.selector, status: "running" },
      caller,
    );
    const after = tally();
    return count !== undefined && count >= Math.min(before[0], after[0]) && count <= Math.max(before[1], after[1]);
  }

  #ofKey(key: string): Server[] {
    const ids = this.#byOwner.get(key).toSorted((a, b) => a - b);
    return ids.flatMap((id) => this.get(id) ?? []);
  }

  async #readOwners(keys: string[], urgent: boolean): Promise<void> {
    const caller: Caller = {
      priority: urgent ? "urgent" : "watch",
      lane: "inventory",
      signal: this.#signal,
      patient: true,
    };
    const startedMs = this.stamp();
    await this.search({ label_selector: `${LABEL.ownerKey} in (${keys.join(",")})` }, caller);
    const cached = keys.flatMap((key) => this.#ofKey(key));
    await this.confirmMissing(cached, startedMs, caller);
    for (const key of keys) {
      this.#readAtMs.set(key, startedMs);
      if (this.#asked.delete(key)) this.#onRead(key);
    }
  }
}

/** A server as Hetzner sends it is mostly its type's price list: a thousand of those are not worth keeping. */
function trimServer(server: Server): Server {
  const { id, name, labels, created, status, public_net: publicNet, server_type: type, location, image } = server;
  const address = (ip: PublicAddress | null): PublicAddress | null => ip && { id: ip.id, ip: ip.ip };
  const prices = type.prices.filter((price) => price.location === location.name);
  return {
    id,
    name,
    labels,
    created,
    status,
    protection: { delete: server.protection?.delete ?? false },
    public_net: {
      ipv4: address(publicNet.ipv4),
      ipv6: address(publicNet.ipv6),
      firewalls: publicNet.firewalls?.map((firewall) => ({ id: firewall.id })),
    },
    private_net: server.private_net.map(({ network, ip }) => ({ network, ip })),
    server_type: {
      name: type.name,
      cores: type.cores,
      memory: type.memory,
      disk: type.disk,
      cpu_type: type.cpu_type,
      architecture: type.architecture,
      prices: prices.map((price) => ({
        location: price.location,
        price_hourly: price.price_hourly,
        price_monthly: price.price_monthly,
      })),
    },
    location: { name: location.name, network_zone: location.network_zone },
    image: image && { id: image.id, name: image.name, deprecation: image.deprecation ?? null },
    volumes: server.volumes,
    placement_group: server.placement_group ? { id: server.placement_group.id } : null,
  };
}
