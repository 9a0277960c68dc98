import type { Clock } from "../lib/clock.ts";
import type { KubeObject } from "./objects.ts";

/** Each function gives the values under which an object is found. */
export type Indexes<T> = Record<string, (object: T) => readonly string[]>;

interface PendingWrite {
  /** Versions that the watch had reached, or reached while the write was in flight. */
  seen: Set<string | undefined>;
  /** After a deletion or a new list, nothing tells whether the reply is the newer. */
  overtaken: boolean;
}

/** A reply that the watch never repeats, such as one outside its selector, is dropped after this long. */
const replyLifetimeMs = 5 * 60_000;

/**
 * What the watch has delivered, with the replies to our own writes laid over it. A watch delivers every version in
 * order, so until a reply's version comes by, whatever comes is older. Versions are only compared for equality.
 */
export class ObjectCache<T extends KubeObject> {
  readonly observed = new Map<string, T>();
  readonly visible = new Map<string, T>();
  readonly #replies = new Map<string, { version: string | undefined; cancelExpiry: () => void }>();
  readonly #writes = new Map<string, Set<PendingWrite>>();
  readonly #indexes = new Map<string, { valuesOf: Indexes<T>[string]; keys: Map<string, Set<string>> }>();
  readonly #clock: Clock;

  constructor(clock: Clock, indexes: Indexes<T>) {
    this.#clock = clock;
    for (const [name, valuesOf] of Object.entries(indexes)) this.#indexes.set(name, { valuesOf, keys: new Map() });
  }

  keysByIndex(name: string, value: string): string[] {
    const index = this.#indexes.get(name);
    if (!index) throw new RangeError(`There is no index named ${name}`);
    return [...(index.keys.get(value) ?? [])];
  }

  /** Records a watch event, and says whether it repeats a reply that we hold. */
  observe(key: string, object: T | undefined): boolean {
    const version = object?.metadata.resourceVersion;
    for (const write of this.#writes.get(key) ?? []) {
      if (object) write.seen.add(version);
      else write.overtaken = true;
    }
    if (object) this.observed.set(key, object);
    else this.observed.delete(key);
    const reply = this.#replies.get(key);
    if (reply && object && reply.version !== version) return false;
    this.#dropReply(key);
    return reply !== undefined && object !== undefined;
  }

  async track(key: string, reply: Promise<T>): Promise<void> {
    const known = [this.observed.get(key), this.visible.get(key)].map((object) => object?.metadata.resourceVersion);
    const write: PendingWrite = { seen: new Set(known), overtaken: false };
    const writes = this.#writes.get(key) ?? new Set();
    this.#writes.set(key, writes.add(write));
    try {
      const object = await reply;
      const version = object.metadata.resourceVersion;
      if (write.overtaken || write.seen.has(version)) return;
      this.#replies.get(key)?.cancelExpiry();
      const cancelExpiry = this.#clock.setTimer(replyLifetimeMs, () => this.#dropReply(key));
      this.#replies.set(key, { version, cancelExpiry });
      this.#show(key, object);
    } finally {
      writes.delete(write);
      if (writes.size === 0) this.#writes.delete(key);
    }
  }

  /** A new list skips versions, so the replies that wait for theirs must go. */
  forgetWrites(): void {
    for (const writes of this.#writes.values()) for (const write of writes) write.overtaken = true;
    for (const key of this.#replies.keys()) this.#dropReply(key);
  }

  #dropReply(key: string): void {
    this.#replies.get(key)?.cancelExpiry();
    this.#replies.delete(key);
    this.#show(key, this.observed.get(key));
  }

  #show(key: string, object: T | undefined): void {
    const previous = this.visible.get(key);
    if (object) this.visible.set(key, object);
    else this.visible.delete(key);
    for (const { valuesOf, keys } of this.#indexes.values()) {
      for (const value of previous ? valuesOf(previous) : []) {
        keys.get(value)?.delete(key);
        if (keys.get(value)?.size === 0) keys.delete(value);
      }
      for (const value of object ? valuesOf(object) : []) keys.set(value, (keys.get(value) ?? new Set()).add(key));
    }
  }
}
