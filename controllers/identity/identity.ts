import type { HetznerClusterIdentity } from "../../api/v1beta2/index.ts";
import { Controller, keyOf, ready, secrets, stalled, waiting } from "../../runtime/index.ts";
import type { Context, Runnable } from "../shared/context.ts";
import { credentialsIn } from "../shared/credentials.ts";
import { hetznerClusters, identities } from "../shared/kinds.ts";
import { reconcileObject } from "../shared/loop.ts";
import type { Pass } from "../shared/pass.ts";
import type { Result } from "../shared/reasons.ts";
import { isDeleting } from "../shared/state.ts";
import { firstFew } from "../shared/wording.ts";
import { clustersUsing } from "./users.ts";

const NAMED_CLUSTERS = 5;

/** Reports whether an identity's Secret holds a token, and keeps the identity while clusters need it. */
export function identityController(context: Context): Runnable {
  const { caches, clock, logger, registry, options } = context;
  const reconciler = { resource: identities, informer: caches.identities, apply, remove };
  const controller = new Controller({
    name: "hetznerclusteridentity",
    clock,
    logger,
    registry,
    reconcile: (key, signal) => reconcileObject(context, reconciler, key, signal),
    resync: { periodMs: options.syncPeriodMs, keys: () => caches.identities.keys() },
  });
  const enqueueIf = (affected: (identity: HetznerClusterIdentity) => boolean): void => {
    for (const identity of caches.identities.list()) if (affected(identity)) controller.enqueue(keyOf(identity));
  };
  caches.identities.onChange(({ key }) => controller.enqueue(key));
  caches.secrets.onChange(({ key }) => enqueueIf(({ spec }) => keyOf(spec.secretRef) === key));
  caches.hetznerClusters.onChange(({ type, object, previous }) => {
    if (type === "deleted" || object.spec.identityRef?.name !== previous?.spec.identityRef?.name) enqueueIf(isDeleting);
  });
  return controller;
}

/** Hetzner is not asked: each cluster's own conditions say whether the token works. */
async function apply(pass: Pass<HetznerClusterIdentity>): Promise<Result<unknown>> {
  await pass.store({ finalizer: true });
  const { key: keys, ...secret } = pass.object.spec.secretRef;
  return credentialsIn(await pass.context.credentials.secret(secret), { secret, keys, shared: true });
}

async function remove({ context, object, signal }: Pass<HetznerClusterIdentity>): Promise<Result> {
  const users = clustersUsing(context, object, await context.kube.list(hetznerClusters, { signal })).map(keyOf);
  if (users.length > 0) {
    const names = firstFew(users, NAMED_CLUSTERS);
    return stalled("IdentityInUse", `Still used by ${names}. Delete those, or give them other credentials.`, 60_000);
  }
  const secret = await context.kube.get(secrets, object.spec.secretRef, { signal });
  if (secret?.metadata.ownerReferences?.some(({ uid }) => uid === object.metadata.uid)) {
    return waiting("Deleting", `Secret ${keyOf(secret)} is being set free, so that it outlives the identity.`, 5000);
  }
  return ready();
}
