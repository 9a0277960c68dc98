import { WATCH_FILTER_LABEL } from "../../../api/names.ts";
import type { KubeObject, ObjectRef } from "../../../runtime/index.ts";
import { clusters, hetznerClusters, isDeleting, isManagedElsewhere, isMoving, isPaused } from "../objects/index.ts";
import type { Context } from "./context.ts";

/**
 * Why an object may not be touched.
 * - `unwatched`: it is another manager's, by `--watch-filter`.
 * - `moving`: clusterctl move has copied it, and is deleting it with its finalizer in place.
 * - `managedElsewhere`: it is a HetznerCluster with the managed-by annotation.
 * - `handover`: it is on its way from or to another provider.
 * - `paused`: it or its Cluster is paused.
 */
export type Hold = "unwatched" | "moving" | "managedElsewhere" | "handover" | "paused";

/** The first reason, other than those in `despite`, for which the object may not be touched. */
export function holdOn(
  { options, caches, hooks }: Context,
  object: KubeObject,
  despite: readonly Hold[] = [],
): Hold | undefined {
  const hooked = hooks.hold(object);
  const filtered = options.watchFilter && object.metadata.labels?.[WATCH_FILTER_LABEL] !== options.watchFilter;
  const holds: (Hold | false)[] = [
    (filtered || hooked === "unwatched") && "unwatched",
    isMoving(object) && "moving",
    object.kind === "HetznerCluster" && isManagedElsewhere(object) && "managedElsewhere",
    hooked === "handover" && "handover",
    isPaused(object, caches.clusterOf(object)) && "paused",
  ];
  return holds.filter((hold) => hold !== false).find((hold) => !despite.includes(hold));
}

/** Whether the object exists, is not being deleted, and may be touched. */
export function isActive<T extends KubeObject>(context: Context, object: T | undefined): object is T {
  return object !== undefined && !isDeleting(object) && !holdOn(context, object);
}

/** Asks the API server whether a cluster is neither paused, nor being moved or deleted. A cache could be behind. */
export async function isActiveNow(
  { kube }: Context,
  { identity, hetznerCluster }: { identity: ObjectRef; hetznerCluster: KubeObject },
  signal: AbortSignal,
): Promise<boolean> {
  const cluster = await kube.get(clusters, identity, { signal });
  const own = await kube.get(hetznerClusters, hetznerCluster.metadata, { signal });
  return [cluster, own].every((object) => object && !isDeleting(object) && !isPaused(object, cluster));
}
