import { setMaxListeners } from "node:events";
import { type Backoff, backoffDelayMs } from "../lib/backoff.ts";
import { type Clock, sleep } from "../lib/clock.ts";
import type { KubeClient, Selection, WatchEvent } from "./kube-client.ts";
import { hasStatus, KubeError } from "./kube-error.ts";
import type { Logger } from "./logger.ts";
import { type Indexes, ObjectCache } from "./object-cache.ts";
import { keyOf, type KubeObject, type Resource } from "./objects.ts";

export interface InformerOptions<T extends KubeObject> extends Selection {
  kube: Pick<KubeClient, "pages" | "watch">;
  resource: Resource<T>;
  clock: Clock;
  logger: Logger;
  indexes?: Indexes<T>;
  /** Slims an object before it is cached. It must keep name, namespace, UID and resource version. */
  transform?: (object: T) => T;
  /** With more objects than this the cache stops following, `current` turns false, and lists are retried. */
  maxObjects?: number;
  /** The same for the size of the slimmed objects, as JSON. */
  maxBytes?: number;
  pageSize?: number;
  /** Real time of silence after which a watch is opened again. Servers send a bookmark each minute. Default 90 s. */
  idleDeadlineMs?: number;
  backoff?: Backoff;
  onError?: (error: unknown) => void;
}

export interface Change<T> {
  type: "added" | "updated" | "deleted";
  key: string;
  /** For a deletion, the last known state. */
  object: T;
  previous?: T;
  /** True when this is known to repeat the reply to a write that went through `track`. */
  echo: boolean;
  /**
   * True when the API server did not report the change: it is the difference to a new list, or another object has
   * taken the name. A restore of etcd looks like that too, so it is no proof that anyone deleted or edited the object.
   */
  inferred?: boolean;
}

const defaultBackoff: Backoff = { baseMs: 800, maxMs: 30_000 };

/** A cache of one kind, kept up to date by list and watch. Its objects are shared: never change one. */
export class Informer<T extends KubeObject> {
  readonly #options: InformerOptions<T>;
  readonly #logger: Logger;
  readonly #cache: ObjectCache<T>;
  readonly #handlers = new Set<(change: Change<T>) => void>();
  readonly #synced = Promise.withResolvers<void>();
  #resourceVersion: string | undefined;
  #bytes = 0;
  #current = false;
  #stopped = false;

  constructor(options: InformerOptions<T>) {
    this.#options = options;
    this.#logger = options.logger.child({ informer: options.resource.plural });
    const indexes = Object.entries(options.indexes ?? {}).map(([name, valuesOf]) => [
      name,
      (object: T) => this.#guarded(`index ${name}`, () => valuesOf(object)) ?? [],
    ]);
    this.#cache = new ObjectCache<T>(options.clock, Object.fromEntries(indexes) as Indexes<T>);
    this.#synced.promise.catch(() => undefined);
  }

  get resource(): Resource<T> {
    return this.#options.resource;
  }

  /** Resolves after the first full list. Rejects if the informer is stopped before that. */
  get synced(): Promise<void> {
    return this.#synced.promise;
  }

  /** False before the first list, and from a failure until the server is heard again: the cache may lack objects. */
  get current(): boolean {
    return this.#current;
  }

  get size(): number {
    return this.#cache.visible.size;
  }

  get(key: string): T | undefined {
    return this.#cache.visible.get(key);
  }

  list(): T[] {
    return [...this.#cache.visible.values()];
  }

  keys(): string[] {
    return [...this.#cache.visible.keys()];
  }

  keysByIndex(index: string, value: string): string[] {
    return this.#cache.keysByIndex(index, value);
  }

  byIndex(index: string, value: string): T[] {
    return this.keysByIndex(index, value).flatMap((key) => this.get(key) ?? []);
  }

  /** Calls the handler for what is cached already, then for each change. Returns a function that removes it. */
  onChange(handler: (change: Change<T>) => void): () => void {
    this.#handlers.add(handler);
    for (const [key, object] of this.#cache.observed) {
      this.#guarded("handler", () => handler({ type: "added", key, object, echo: false }));
    }
    return () => void this.#handlers.delete(handler);
  }

  /**
   * Puts the reply to our own write in the cache, unless the watch is ahead of it. Start the write in the argument:
   * `await informer.track(key, kube.mergePatch(...))`.
   */
  async track(key: string, write: Promise<T>): Promise<T> {
    await this.#cache.track(
      key,
      write.then((object) => this.#slim(object)),
    );
    if (this.#stopped) this.#cache.forgetWrites();
    return write;
  }

  /** Follows the API server through any failure until the signal aborts. It never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock, backoff = defaultBackoff } = this.#options;
    setMaxListeners(0, signal);
    let failures = 0;
    while (!signal.aborted) {
      const startedAt = clock.now();
      try {
        this.#resourceVersion ??= await this.#list(signal);
        await this.#watch(this.#resourceVersion, signal);
      } catch (error) {
        if (!signal.aborted) this.#failed(error);
      }
      // Even a watch that ends cleanly must not be reopened in a tight loop.
      failures = clock.now() - startedAt > backoff.maxMs ? 1 : failures + 1;
      await sleep(clock, backoffDelayMs(backoff, failures), signal);
    }
    this.#stopped = true;
    this.#current = false;
    this.#cache.forgetWrites();
    this.#synced.reject(signal.reason);
  }

  #failed(error: unknown): void {
    const reason = error instanceof KubeError ? error.reason : undefined;
    // 504 is the answer to a version from the future, as after a restore of etcd.
    const expired = hasStatus(error, 410) || hasStatus(error, 504);
    const routine = this.#current && (expired || reason === "Timeout");
    if (expired || reason === "TooManyObjects" || reason === "Malformed" || reason === "TooLarge") {
      this.#resourceVersion = undefined;
    }
    this.#current = false;
    this.#logger[routine ? "debug" : "warn"]({ err: error }, "Watch interrupted, retrying");
    if (!routine) this.#guarded("error handler", () => this.#options.onError?.(error));
  }

  async #list(signal: AbortSignal): Promise<string> {
    const { kube, resource, pageSize } = this.#options;
    const listed = new Map<string, T>();
    let resourceVersion = "";
    let count = 0;
    let bytes = 0;
    for await (const page of kube.pages(resource, { ...this.#selection(), pageSize, signal })) {
      // An empty page counts too, so that a list without end is cut off.
      this.#checkCount((count += page.items.length || 1));
      resourceVersion = page.resourceVersion;
      for (const object of page.items) {
        const known = this.#cache.observed.get(keyOf(object));
        const slim = known && isSameVersion(known, object) ? known : this.#slim(object);
        this.#checkBytes((bytes += this.#weigh(slim)));
        listed.set(keyOf(object), slim);
      }
    }
    this.#cache.forgetWrites();
    const gone = [...this.#cache.observed].filter(([key]) => !listed.has(key));
    const changes = [
      ...gone.map(([key, object]) => this.#remove(key, object)),
      ...[...listed].flatMap(([key, object]) => this.#store(key, object)),
    ];
    this.#current = true;
    this.#emit(changes.map((change) => ({ ...change, inferred: true })));
    this.#synced.resolve();
    return resourceVersion;
  }

  #watch(resourceVersion: string, signal: AbortSignal): Promise<void> {
    const { kube, resource, idleDeadlineMs = 90_000 } = this.#options;
    const timeoutSeconds = 300 + Math.floor(Math.random() * 300);
    const onOpen = (): void => void (this.#current = true);
    const options = { ...this.#selection(), resourceVersion, idleDeadlineMs, timeoutSeconds, signal, onOpen };
    return kube.watch(resource, options, (event) => this.#receive(event));
  }

  #receive({ type, object }: WatchEvent<T>): void {
    const { resourceVersion } = object.metadata;
    const key = keyOf(object);
    if (type === "DELETED") {
      this.#emit([this.#remove(key, this.#slim(object))]);
    } else if (type !== "BOOKMARK") {
      if (!this.#cache.observed.has(key)) this.#checkCount(this.#cache.observed.size + 1);
      const slim = this.#slim(object);
      this.#checkBytes(this.#bytes + this.#weigh(slim) - this.#weigh(this.#cache.observed.get(key)));
      this.#emit(this.#store(key, slim));
    }
    this.#resourceVersion = resourceVersion;
  }

  #store(key: string, object: T): Change<T>[] {
    const previous = this.#cache.observed.get(key);
    if (previous === object) return [];
    if (previous && previous.metadata.uid !== object.metadata.uid) {
      return [{ ...this.#remove(key, previous), inferred: true }, ...this.#store(key, object)];
    }
    this.#bytes += this.#weigh(object) - this.#weigh(previous);
    return [{ type: previous ? "updated" : "added", key, object, previous, echo: this.#cache.observe(key, object) }];
  }

  #remove(key: string, object: T): Change<T> {
    const previous = this.#cache.observed.get(key);
    this.#bytes -= this.#weigh(previous);
    return { type: "deleted", key, object, previous, echo: this.#cache.observe(key, undefined) };
  }

  #emit(changes: Change<T>[]): void {
    for (const change of changes) for (const handler of this.#handlers) this.#guarded("handler", () => handler(change));
  }

  #slim(object: T): T {
    return this.#guarded("transform", () => this.#options.transform?.(object)) ?? object;
  }

  #selection(): Selection {
    const { namespace, labelSelector, fieldSelector, metadataOnly } = this.#options;
    return { namespace, labelSelector, fieldSelector, metadataOnly };
  }

  #checkCount(count: number): void {
    const { maxObjects = Infinity, resource } = this.#options;
    if (count > maxObjects)
      throw new KubeError(0, "TooManyObjects", `There are more than ${maxObjects} ${resource.plural}`);
  }

  #weigh(object: T | undefined): number {
    return object && this.#options.maxBytes !== undefined ? JSON.stringify(object).length : 0;
  }

  #checkBytes(bytes: number): void {
    const { maxBytes = Infinity, resource } = this.#options;
    if (bytes > maxBytes)
      throw new KubeError(0, "TooManyObjects", `The ${resource.plural} take more than ${maxBytes} bytes`);
  }

  #guarded<R>(what: string, call: () => R): R | undefined {
    try {
      return call();
    } catch (error) {
      this.#logger.error({ err: error }, `Informer ${what} failed`);
      return undefined;
    }
  }
}

function isSameVersion(a: KubeObject, b: KubeObject): boolean {
  return a.metadata.resourceVersion === b.metadata.resourceVersion && a.metadata.uid === b.metadata.uid;
}
