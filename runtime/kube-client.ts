import { hasStatus, isNotFound, KubeError, statusError } from "./kube-error.ts";
import { type KubeRequest, KubeTransport, type TransportOptions } from "./kube-transport.ts";
import { apiVersionOf, type KubeObject, type ObjectRef, type Resource } from "./objects.ts";

export type KubeClientOptions = TransportOptions;

export interface CallOptions {
  signal?: AbortSignal;
  deadlineMs?: number;
}

export interface WriteOptions extends CallOptions {
  subresource?: string;
}

export interface Selection {
  /** All namespaces when absent or empty. */
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** Asks for metadata alone, so that the rest never leaves the API server. */
  metadataOnly?: boolean;
}

export interface ListOptions extends Selection, CallOptions {
  pageSize?: number;
}

export interface WatchOptions extends Selection, CallOptions {
  resourceVersion: string;
  idleDeadlineMs: number;
  timeoutSeconds: number;
  /** Called once the server has accepted the watch. */
  onOpen?: () => void;
}

export interface Page<T> {
  items: T[];
  resourceVersion: string;
}

export interface WatchEvent<T> {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: T;
}

/** Every object that it returns has its `apiVersion` and `kind`, and no `managedFields`. */
export class KubeClient {
  readonly #transport: KubeTransport;

  constructor(options: KubeClientOptions) {
    this.#transport = new KubeTransport(options);
  }

  /** Undefined only when the API server says that the object is not there, not for a 404 from a proxy or for a kind that is not served. */
  async get<T extends KubeObject>(
    resource: Resource<T>,
    ref: ObjectRef,
    options?: CallOptions,
  ): Promise<T | undefined> {
    try {
      return await this.#call(resource, { ...options, method: "GET", path: objectPath(resource, ref) });
    } catch (error) {
      if (hasStatus(error, 404) && error.reason === "NotFound" && error.message.endsWith(" not found"))
        return undefined;
      throw error;
    }
  }

  /** All matching objects, from one consistent snapshot. */
  async list<T extends KubeObject>(resource: Resource<T>, options: ListOptions = {}): Promise<T[]> {
    const items: T[] = [];
    for await (const page of this.pages(resource, options)) for (const item of page.items) items.push(item);
    return items;
  }

  /** A page that is too large for one reply is asked for again at half the size, which the later pages keep. */
  async *pages<T extends KubeObject>(resource: Resource<T>, options: ListOptions = {}): AsyncGenerator<Page<T>> {
    let next: string | undefined;
    let limit = options.pageSize ?? 250;
    const readPage = async (): Promise<unknown> => {
      try {
        const query = { limit: String(limit), continue: next };
        return await this.#transport.json(collectionRequest(resource, options, query, "List"));
      } catch (error) {
        if (limit <= 1 || !hasStatus(error, 0) || error.reason !== "TooLarge") throw error;
        limit = Math.floor(limit / 2);
        return readPage();
      }
    };
    do {
      const reply = (await readPage()) as {
        items?: unknown;
        metadata?: { resourceVersion?: string; continue?: string };
      } | null;
      // An empty list of metadata has null for its items.
      const items = reply?.items === null ? [] : reply?.items;
      if (!Array.isArray(items) || typeof reply?.metadata?.resourceVersion !== "string") throw malformed(resource);
      next = reply.metadata.continue;
      yield { items: items.map((item) => decode(resource, item)), resourceVersion: reply.metadata.resourceVersion };
    } while (next);
  }

  /** Resolves when the server ends the watch. An expired resource version rejects with status 410. */
  async watch<T extends KubeObject>(
    resource: Resource<T>,
    options: WatchOptions,
    onEvent: (event: WatchEvent<T>) => void,
  ): Promise<void> {
    const { resourceVersion, timeoutSeconds } = options;
    const query = { watch: "true", allowWatchBookmarks: "true", resourceVersion, timeoutSeconds: `${timeoutSeconds}` };
    await this.#transport.stream(collectionRequest(resource, options, query, ""), options, (line) => {
      const { type, object } = (line ?? {}) as { type?: string; object?: { code?: number } };
      if (type === "ERROR") throw statusError(`watch ${resource.plural}`, Number(object?.code ?? 500), object);
      if (type !== "ADDED" && type !== "MODIFIED" && type !== "DELETED" && type !== "BOOKMARK") {
        throw malformed(resource);
      }
      onEvent({ type, object: decode(resource, object) });
    });
  }

  async create<T extends KubeObject>(resource: Resource<T>, object: NoInfer<T>, options?: CallOptions): Promise<T> {
    const path = collectionPath(resource, object.metadata.namespace);
    return this.#call(resource, { ...options, method: "POST", path, body: typed(resource, object) });
  }

  async update<T extends KubeObject>(resource: Resource<T>, object: NoInfer<T>, options?: WriteOptions): Promise<T> {
    const path = objectPath(resource, object.metadata, options?.subresource);
    return this.#call(resource, { ...options, method: "PUT", path, body: typed(resource, object) });
  }

  /** Replaces lists whole and deletes on `null`. With `metadata.resourceVersion` in the patch, a stale write gets 409. */
  mergePatch<T extends KubeObject>(
    resource: Resource<T>,
    ref: ObjectRef,
    patch: object,
    options?: WriteOptions,
  ): Promise<T> {
    return this.#patch(resource, ref, { ...options, body: patch, contentType: "application/merge-patch+json" });
  }

  /** Merges lists by their keys, such as a Node's conditions by type. Built-in kinds only. */
  strategicPatch<T extends KubeObject>(
    resource: Resource<T>,
    ref: ObjectRef,
    patch: object,
    options?: WriteOptions,
  ): Promise<T> {
    const contentType = "application/strategic-merge-patch+json";
    return this.#patch(resource, ref, { ...options, body: patch, contentType });
  }

  /** Server-side apply. It takes over conflicting fields unless `force` is false. */
  apply<T extends KubeObject>(
    resource: Resource<T>,
    object: KubeObject & Partial<NoInfer<T>>,
    {
      fieldManager = "caphz",
      force = true,
      ...options
    }: WriteOptions & { fieldManager?: string; force?: boolean } = {},
  ): Promise<T> {
    return this.#patch(resource, object.metadata, {
      ...options,
      query: { fieldManager, force: String(force) },
      body: typed(resource, object),
      contentType: "application/apply-patch+yaml",
    });
  }

  /** False when it was already gone. With `ref.uid`, a newer object of the same name gives 409 and stays. */
  async delete(
    resource: Resource,
    ref: ObjectRef & { uid?: string },
    {
      propagationPolicy,
      ...options
    }: CallOptions & { propagationPolicy?: "Background" | "Foreground" | "Orphan" } = {},
  ): Promise<boolean> {
    const body = { apiVersion: "v1", kind: "DeleteOptions", propagationPolicy, preconditions: { uid: ref.uid } };
    try {
      await this.#transport.json({ ...options, method: "DELETE", path: objectPath(resource, ref), body });
      return true;
    } catch (error) {
      if (isNotFound(error)) return false;
      throw error;
    }
  }

  /** For paths that name no resource, such as `/version`. */
  request(request: KubeRequest): Promise<unknown> {
    return this.#transport.json(request);
  }

  close(): void {
    this.#transport.close();
  }

  async #patch<T extends KubeObject>(
    resource: Resource<T>,
    ref: ObjectRef,
    request: WriteOptions & Pick<KubeRequest, "body" | "contentType" | "query">,
  ): Promise<T> {
    return this.#call(resource, { ...request, method: "PATCH", path: objectPath(resource, ref, request.subresource) });
  }

  async #call<T extends KubeObject>(resource: Resource<T>, request: KubeRequest): Promise<T> {
    return decode(resource, await this.#transport.json(request));
  }
}

function collectionRequest(
  resource: Resource,
  { namespace, labelSelector, fieldSelector, metadataOnly, signal, deadlineMs }: Selection & CallOptions,
  query: KubeRequest["query"],
  suffix: "List" | "",
): KubeRequest {
  return {
    method: "GET",
    path: collectionPath(resource, namespace),
    query: { ...query, labelSelector, fieldSelector },
    accept: metadataOnly ? `application/json;as=PartialObjectMetadata${suffix};g=meta.k8s.io;v=v1` : undefined,
    signal,
    deadlineMs,
  };
}

function collectionPath(resource: Resource, namespace: string | undefined): string {
  const scope = resource.namespaced && namespace ? `/namespaces/${segment(namespace)}` : "";
  return `/${resource.group === "" ? "api" : "apis"}/${apiVersionOf(resource)}${scope}/${resource.plural}`;
}

function objectPath(resource: Resource, { namespace, name }: ObjectRef, subresource?: string): string {
  if (resource.namespaced && !namespace) {
    throw new KubeError(0, "InvalidName", `${resource.kind} ${JSON.stringify(name)} needs a namespace`);
  }
  return `${collectionPath(resource, namespace)}/${segment(name)}${subresource ? `/${subresource}` : ""}`;
}

/** Names come from users' fields, and must not lead to another path. */
function segment(name: string): string {
  if (/^\.{0,2}$|[/%]/.test(name)) throw new KubeError(0, "InvalidName", `${JSON.stringify(name)} is not a valid name`);
  return encodeURIComponent(name);
}

function typed(resource: Resource, object: KubeObject): KubeObject {
  return { ...object, apiVersion: apiVersionOf(resource), kind: resource.kind };
}

function decode<T extends KubeObject>(resource: Resource<T>, value: unknown): T {
  const object = value as { apiVersion?: string; kind?: string; metadata?: Record<string, unknown> | null } | null;
  if (typeof object?.metadata !== "object" || object.metadata === null) throw malformed(resource);
  // A copy, because V8 stores an object in a larger and slower form after `delete`.
  const { managedFields: _managedFields, ...metadata } = object.metadata;
  object.metadata = metadata;
  object.apiVersion = apiVersionOf(resource);
  object.kind = resource.kind;
  return value as T;
}

function malformed(resource: Resource): KubeError {
  return new KubeError(0, "Malformed", `The API server's reply does not hold ${resource.plural}`);
}
