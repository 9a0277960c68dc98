import { backoffDelayMs } from "../lib/backoff.ts";
import { type Clock, sleep } from "../lib/clock.ts";
import type { KubeClient } from "./kube-client.ts";
import { isConflict, isNotFound } from "./kube-error.ts";
import type { Logger } from "./logger.ts";
import type { KubeObject, Resource } from "./objects.ts";

interface CustomResourceDefinition extends KubeObject {
  spec: {
    group: string;
    scope: string;
    names: { plural: string; kind: string };
    versions: { name: string; storage: boolean; subresources?: { status?: object } }[];
  };
  status?: { storedVersions?: string[] };
}

const definitions: Resource<CustomResourceDefinition> = {
  group: "apiextensions.k8s.io",
  version: "v1",
  plural: "customresourcedefinitions",
  kind: "CustomResourceDefinition",
  namespaced: false,
};

export interface StorageMigrationOptions {
  /** It must see every namespace, or objects would be left in a version that is declared gone. */
  kube: KubeClient;
  clock: Clock;
  logger: Logger;
  crdNames: readonly string[];
  /** A CRD with this annotation is left as it is. */
  skipAnnotation: string;
}

/**
 * Has every object stored in its CRD's storage version, then drops the others from `status.storedVersions`, so that a
 * later release can remove them. Retries until all is done or the signal aborts, and never rejects.
 */
export async function migrateStorage(options: StorageMigrationOptions, signal: AbortSignal): Promise<void> {
  const pending = new Set(options.crdNames);
  for (let round = 1; !signal.aborted; round++) {
    let failure: unknown;
    for (const name of pending) {
      try {
        await migrate(options, name, signal);
        pending.delete(name);
      } catch (error) {
        failure = error;
      }
    }
    if (pending.size === 0 || signal.aborted) return;
    options.logger.warn({ err: failure, crds: [...pending] }, "Storage version migration failed, retrying");
    await sleep(options.clock, backoffDelayMs({ baseMs: 5000, maxMs: 600_000 }, round), signal);
  }
}

async function migrate(options: StorageMigrationOptions, name: string, signal: AbortSignal): Promise<void> {
  const { kube, logger, skipAnnotation } = options;
  const crd = await kube.get(definitions, { name }, { signal });
  const storage = crd?.spec.versions.find((version) => version.storage);
  if (!crd || !storage || crd.metadata.annotations?.[skipAnnotation] !== undefined) return;
  if ((crd.status?.storedVersions ?? []).every((version) => version === storage.name)) return;

  const { group, names, scope } = crd.spec;
  const resource = { group, version: storage.name, ...names, namespaced: scope === "Namespaced" };
  // A write to the status stores the whole object, and meets no admission webhook.
  const subresource = storage.subresources?.status ? "status" : undefined;
  const objects = await kube.list(resource, { metadataOnly: true, signal });
  for (const { metadata } of objects) {
    try {
      const patch = { metadata: { resourceVersion: metadata.resourceVersion } };
      await kube.mergePatch(resource, metadata, patch, { subresource, signal });
    } catch (error) {
      // Someone else's write has stored or removed it since the list.
      if (!isConflict(error) && !isNotFound(error)) throw error;
    }
  }
  const { resourceVersion } = crd.metadata;
  const patch = { metadata: { resourceVersion }, status: { storedVersions: [storage.name] } };
  await kube.mergePatch(definitions, { name }, patch, { subresource: "status", signal });
  logger.info({ crd: name, version: storage.name, objects: objects.length }, "Migrated to the storage version");
}
