import type { Informer, KubeObject } from "../../runtime/index.ts";
import { BY } from "./caches.ts";
import type { Context } from "./context.ts";
import { clusterKeyOf } from "./state.ts";

/** Wakes an object when someone else changes it, and when its Cluster, HetznerCluster or credentials change. */
export function wakeWithCluster<T extends KubeObject>(
  { caches, credentials }: Context,
  informer: Informer<T>,
  wake: (key: string) => void,
): void {
  const wakeCluster = (clusterKey = ""): void =>
    informer.keysByIndex(BY.cluster, clusterKey).forEach((key) => wake(key));
  informer.onChange(({ key, echo }) => {
    if (!echo) wake(key);
  });
  caches.clusters.onChange(({ key }) => wakeCluster(key));
  caches.hetznerClusters.onChange(({ object }) => wakeCluster(clusterKeyOf(object)));
  credentials.onChange((hetznerCluster) => wakeCluster(clusterKeyOf(hetznerCluster)));
}
