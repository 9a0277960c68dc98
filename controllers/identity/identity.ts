import type { HetznerClusterIdentity } from "../../api/v1beta2/index.ts";
import { firstFew } from "../../lib/wording.ts";
import { keyOf, ready, secrets, stalled, waiting } from "../../runtime/index.ts";
import type { Result } from "../shared/conditions/index.ts";
import {
  BY,
  type Context,
  credentialsIn,
  defineController,
  type Reconciliation,
  type Runnable,
  watch,
  watchOwn,
} from "../shared/framework/index.ts";
import { hetznerClusters, isDeleting } from "../shared/objects/index.ts";
import { clustersUsing } from "./users.ts";

const NAMED_CLUSTERS = 5;

/** Reports whether an identity's Secret holds a token, and keeps the identity while clusters need it. */
export function identityController(context: Context): Runnable {
  const { caches } = context;
  const informer = caches.identities;
  return defineController(context, {
    informer,
    watches: [
      watchOwn(informer),
      watch(caches.secrets, ({ key }) => informer.keysByIndex(BY.secret, key)),
      watch(caches.hetznerClusters, () => informer.list().filter(isDeleting), {
        reads: ({ spec }) => spec.identityRef?.name,
      }),
    ],
    apply,
    remove,
  });
}

/** Hetzner is not asked: each cluster's own conditions say whether the token works. */
async function apply(reconciliation: Reconciliation<HetznerClusterIdentity>): Promise<Result<unknown>> {
  await reconciliation.store({ finalizer: true });
  const { key: keys, ...secret } = reconciliation.object.spec.secretRef;
  return credentialsIn(await reconciliation.context.credentials.secret(secret), { secret, keys, shared: true });
}

async function remove({ context, object, signal }: Reconciliation<HetznerClusterIdentity>): Promise<Result> {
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
