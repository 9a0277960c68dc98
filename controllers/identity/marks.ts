// What caphz writes on a Secret that holds a token, as a pure function of who uses it.
import { isDeepStrictEqual } from "node:util";
import { API_VERSION, FINALIZER, GROUP } from "../../api/names.ts";
import type { ObjectMeta, OwnerReference } from "../../lib/object-meta.ts";
import type { KubeObject } from "../../runtime/index.ts";
import { hetznerClusters, identities, isDeleting } from "../shared/objects/index.ts";

export interface SecretUse {
  /** The identities that name the Secret. */
  identities: readonly KubeObject[];
  /** A cluster needs it, by its own reference or through an identity. */
  needed: boolean;
  /** Clusters of its own namespace name it, so it goes where they go. */
  movesWithNamespace: boolean;
  /** A cluster that names it is being handed back to CAPH. */
  handedBack: boolean;
}

/** A merge patch of metadata. */
export interface Marks {
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  labels?: Record<string, string | null>;
}

/** clusterctl looks only for the key. The value tells our label from the user's, which stays. */
const MOVE_LABEL = "clusterctl.cluster.x-k8s.io/move";
const OURS = "caphz";

function isOfKind(owner: OwnerReference, kind: string): boolean {
  return owner.kind === kind && owner.apiVersion.startsWith(`${GROUP}/`);
}

export function isOwnedByIdentity({ metadata }: KubeObject): boolean {
  return metadata.ownerReferences?.some((owner) => isOfKind(owner, identities.kind)) ?? false;
}

/** Whether anything of ours or of CAPH's is on the Secret, and may have to come off. */
export function isMarked(secret: KubeObject, inherited: readonly string[]): boolean {
  const { finalizers = [], labels } = secret.metadata;
  const held = finalizers.some((name) => name === FINALIZER || inherited.includes(name));
  return held || labels?.[MOVE_LABEL] === OURS || isOwnedByIdentity(secret);
}

function finalizersFor(
  { finalizers = [], deletionTimestamp }: ObjectMeta,
  use: SecretUse,
  inherited: readonly string[],
): string[] {
  const held = finalizers.includes(FINALIZER);
  // A Secret that is being deleted takes no new finalizer, so CAPH's has to hold it to the end.
  if (use.needed && !held && deletionTimestamp) return finalizers;
  const kept = finalizers.filter((name) =>
    name === FINALIZER ? use.needed : use.handedBack || !inherited.includes(name),
  );
  return use.needed && !held ? [...kept, FINALIZER] : kept;
}

/**
 * clusterctl copies what an identity owns, and leaves the original for the clusters that stay. CAPH makes each cluster
 * an owner, which has the Secret collected with the last of them: those references go.
 */
function ownersFor({ ownerReferences = [] }: ObjectMeta, use: SecretUse): OwnerReference[] {
  const wanted = use.identities
    .filter((identity) => !isDeleting(identity))
    .map(({ metadata: { name, uid = "" } }) => ({ apiVersion: API_VERSION, kind: identities.kind, name, uid }));
  const kept = ownerReferences.filter((owner) =>
    isOfKind(owner, identities.kind)
      ? wanted.some(({ uid }) => uid === owner.uid)
      : use.handedBack || !isOfKind(owner, hetznerClusters.kind),
  );
  return [...kept, ...wanted.filter(({ uid }) => !kept.some((owner) => owner.uid === uid))];
}

/** Undefined when the Secret is as it should be. `inherited` are the finalizers that stand in for ours. */
export function missingMarks(
  { metadata }: KubeObject,
  use: SecretUse,
  inherited: readonly string[],
): Marks | undefined {
  const marks: Marks = {};
  const [finalizers, owners] = [finalizersFor(metadata, use, inherited), ownersFor(metadata, use)];
  if (!isDeepStrictEqual(finalizers, metadata.finalizers ?? [])) marks.finalizers = finalizers;
  if (!isDeepStrictEqual(owners, metadata.ownerReferences ?? [])) marks.ownerReferences = owners;
  const label = metadata.labels?.[MOVE_LABEL];
  if (use.movesWithNamespace && label === undefined) marks.labels = { [MOVE_LABEL]: OURS };
  if (!use.movesWithNamespace && label === OURS) marks.labels = { [MOVE_LABEL]: null };
  return Object.keys(marks).length > 0 ? marks : undefined;
}
