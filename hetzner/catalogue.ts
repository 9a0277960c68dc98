import type { Clock } from "../lib/clock.ts";
import type { Caller } from "./budget.ts";
import { type CloudClient, itemOf } from "./client.ts";
import { MISS_REFRESH_MS } from "./collection.ts";
import { unless } from "./errors.ts";
import { selectorOf } from "./ownership.ts";
import { type Pricing, readPricing } from "./prices.ts";
import type { Image, Labels, LoadBalancerType, Location, ServerType, SSHKey } from "./wire.ts";

const MAX_AGE_MS = 60 * 60_000;
/** A selector is meant to find a new snapshot soon after it was made. */
const IMAGE_MAX_AGE_MS = 5 * 60_000;

export type ImageQuery = { id: number } | { name: string } | { labels: Labels };

/** Says whether a cached list holds what the caller needs. If not, it is read again, at a bounded rate. */
type Enough<T> = (items: readonly T[]) => boolean;

interface Entry {
  atMs: number;
  items: Promise<readonly unknown[]>;
}

/** What Hetzner offers and what the project holds to build servers from. */
export class Catalogue {
  readonly #client: CloudClient;
  readonly #clock: Clock;
  readonly #entries = new Map<string, Entry>();
  #invalidatedAtMs = -Infinity;

  constructor(client: CloudClient, clock: Clock) {
    this.#client = client;
    this.#clock = clock;
  }

  serverTypes(caller: Caller, enough?: Enough<ServerType>): Promise<readonly ServerType[]> {
    return this.#listed("/server_types", caller, enough);
  }

  loadBalancerTypes(caller: Caller, enough?: Enough<LoadBalancerType>): Promise<readonly LoadBalancerType[]> {
    return this.#listed("/load_balancer_types", caller, enough);
  }

  locations(caller: Caller, enough?: Enough<Location>): Promise<readonly Location[]> {
    return this.#listed<Location & { id: number }>("/locations", caller, enough);
  }

  sshKeys(caller: Caller, enough?: Enough<SSHKey>): Promise<readonly SSHKey[]> {
    return this.#listed("/ssh_keys", caller, enough);
  }

  async pricing(caller: Caller): Promise<Pricing | undefined> {
    return (await this.#cached("pricing", MAX_AGE_MS, async () => [await readPricing(this.#client, caller)]))[0];
  }

  /** The available images of every architecture that match, deprecated ones included. */
  images(query: ImageQuery, caller: Caller, enough?: Enough<Image>): Promise<readonly Image[]> {
    const read = async (): Promise<Image[]> => {
      const images = await this.#readImages(query, caller);
      return images.filter((image) => image.status === "available");
    };
    return this.#cached(`images ${JSON.stringify(query)}`, IMAGE_MAX_AGE_MS, read, enough);
  }

  /** Hetzner refused something that the catalogue offered: what is cached is read again when next needed. */
  invalidate(): void {
    if (this.#clock.now() - this.#invalidatedAtMs < MISS_REFRESH_MS) return;
    this.#invalidatedAtMs = this.#clock.now();
    this.#entries.clear();
  }

  async #readImages(query: ImageQuery, caller: Caller): Promise<Image[]> {
    if ("id" in query) {
      const body = await unless(["not_found"], this.#client.get(`/images/${query.id}`, {}, caller));
      return body ? [itemOf<Image>(body, "image")] : [];
    }
    const filter = "name" in query ? { name: query.name } : { label_selector: selectorOf(query.labels) };
    return this.#client.list<Image>("/images", { ...filter, include_deprecated: "true" }, caller);
  }

  #listed<T extends { id: number }>(path: string, caller: Caller, enough?: Enough<T>): Promise<readonly T[]> {
    return this.#cached(path, MAX_AGE_MS, () => this.#client.list<T>(path, {}, caller), enough);
  }

  async #cached<T>(key: string, maxAgeMs: number, read: () => Promise<T[]>, enough?: Enough<T>): Promise<readonly T[]> {
    const items = await this.#entry(key, maxAgeMs, read);
    return !enough || enough(items) ? items : this.#entry(key, MISS_REFRESH_MS, read);
  }

  #entry<T>(key: string, maxAgeMs: number, read: () => Promise<T[]>): Promise<readonly T[]> {
    const nowMs = this.#clock.now();
    const cached = this.#entries.get(key);
    if (cached && nowMs - cached.atMs < maxAgeMs) return cached.items as Promise<readonly T[]>;
    for (const [other, { atMs }] of this.#entries) if (nowMs - atMs > MAX_AGE_MS) this.#entries.delete(other);
    const items = read();
    this.#entries.set(key, { atMs: nowMs, items });
    items.catch(() => this.#entries.get(key)?.items === items && this.#entries.delete(key));
    return items;
  }
}
