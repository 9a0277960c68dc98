import { RELEASE_ANNOTATION } from "../../api/names.ts";
import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { Controller, isNotFound, keyOf, type KubeObject, secrets } from "../../runtime/index.ts";
import { isSecretHeld } from "../adoption/hold.ts";
import type { Context, Runnable } from "../shared/context.ts";
import { isWatched } from "../shared/loop.ts";
import { hasAnnotation } from "../shared/state.ts";
import { isMarked, isOwnedByIdentity, missingMarks } from "./marks.ts";
import { cachedUse, liveUse } from "./users.ts";

/** Holds each Secret with a token while a cluster needs it, and has `clusterctl move` take it along. */
export function secretKeeper(context: Context): Runnable {
  const { caches, credentials, clock, logger, registry, options } = context;
  const marked = (): string[] => caches.secrets.list().filter(isMarked).map(keyOf);
  const controller = new Controller({
    name: "credentials",
    clock,
    logger,
    registry,
    concurrency: 4,
    reconcile: (key, signal) => keep(context, key, signal),
    resync: { periodMs: options.syncPeriodMs, keys: marked },
  });
  const enqueueSecretOf = ({ metadata: { namespace }, spec }: HetznerCluster): void => {
    const shared = caches.identities.get(spec.identityRef?.name ?? "")?.spec.secretRef;
    const secret = shared ?? (spec.hetznerSecretRef && { namespace, name: spec.hetznerSecretRef.name });
    if (secret) controller.enqueue(keyOf(secret));
  };
  credentials.onChange(enqueueSecretOf);
  caches.caphLeaders.onChange(() => caches.hetznerClusters.list().forEach(enqueueSecretOf));
  caches.hetznerClusters.onChange(({ type, object, previous }) => {
    if (type === "updated" && previous && !mayChangeUse(previous, object)) return;
    enqueueSecretOf(object);
    if (previous) enqueueSecretOf(previous);
  });
  caches.identities.onChange(({ object, previous = object }) => {
    for (const { spec } of [object, previous]) controller.enqueue(keyOf(spec.secretRef));
  });
  caches.secrets.onChange(({ key, object }) => {
    const named = caches.identities.list().some(({ spec }) => keyOf(spec.secretRef) === key);
    if (named || isMarked(object)) controller.enqueue(key);
  });
  return controller;
}

function mayChangeUse(before: KubeObject, after: KubeObject): boolean {
  const handedOver = hasAnnotation(before, RELEASE_ANNOTATION) !== hasAnnotation(after, RELEASE_ANNOTATION);
  const { uid, generation } = before.metadata;
  return handedOver || uid !== after.metadata.uid || generation !== after.metadata.generation;
}

/**
 * The caches only say whether to look. What is written follows from the API server's own lists, so managers that
 * share a Secret agree, and none releases it under another's cluster.
 */
async function keep(context: Context, key: string, signal: AbortSignal): Promise<void> {
  const { caches, kube, options } = context;
  const secret = caches.secrets.get(key);
  if (!secret || !isWatched(context, secret) || isSecretHeld(context, secret)) return;
  const { metadata } = secret;
  const cached = cachedUse(context, metadata);
  const shared = cached.identities.length > 0 || isOwnedByIdentity(secret);
  if (!shared && options.namespace && options.namespace !== metadata.namespace) return;
  if (!missingMarks(secret, cached)) return;

  const marks = missingMarks(secret, await liveUse(context, metadata, signal));
  if (!marks) return;
  const patch = { metadata: { ...marks, resourceVersion: metadata.resourceVersion } };
  await kube.mergePatch(secrets, metadata, patch, { signal }).catch((error: unknown) => {
    if (!isNotFound(error)) throw error;
  });
}
