import type { Informer } from "../../runtime/index.ts";
import { BY } from "./caches.ts";
import { differs, isNews } from "./changes.ts";
import type { Context } from "./context.ts";
import type { Reconciled } from "./pass.ts";
import { clusterKeyOf, isDeleting } from "./state.ts";

/** Wakes an object when someone else changes it, and when its Cluster, HetznerCluster or credentials change. */
export function wakeWithCluster<T extends Reconciled>(
  { caches, credentials }: Context,
  informer: Informer<T>,
  wake: (key: string) => void,
): void {
  const wakeCluster = (clusterKey = ""): void =>
    informer.keysByIndex(BY.cluster, clusterKey).forEach((key) => wake(key));
  informer.onChange((change) => {
    if (isNews(change)) wake(change.key);
  });
  caches.clusters.onChange((change) => {
    if (differs(change, (cluster) => [cluster.spec, cluster.status?.failureDomains, isDeleting(cluster)]))
      wakeCluster(change.key);
  });
  caches.hetznerClusters.onChange((change) => {
    if (differs(change, ({ spec, metadata }) => [spec, metadata.annotations])) wakeCluster(clusterKeyOf(change.object));
  });
  credentials.onChange((hetznerCluster) => wakeCluster(clusterKeyOf(hetznerCluster)));
}
