import type { RouteLedger } from "../../cloud-controller/route/ledger.ts";
import { type Context, patchCached } from "../shared/framework/index.ts";
import { STATE, withState } from "../shared/objects/index.ts";
import { type Additions, podRoutesOf } from "../shared/resources/index.ts";

/** Keeps a cluster's routes on its HetznerCluster, where the workload cluster cannot write and the teardown can read. */
export function routeLedgerOf(context: Context, key: string, network: number): RouteLedger {
  const { hetznerClusters } = context.caches;
  return {
    stored() {
      const cluster = hetznerClusters.get(key);
      const record = cluster && podRoutesOf(cluster);
      return record?.network === network ? record.routes : undefined;
    },
    async store(routes, signal) {
      const cluster = hetznerClusters.get(key);
      if (!cluster) throw new Error(`HetznerCluster ${key} is gone`);
      const annotations = withState<Additions>(cluster, STATE.additions, { podRoutes: { network, routes } });
      const patch = { metadata: { resourceVersion: cluster.metadata.resourceVersion, annotations } };
      await patchCached(context, hetznerClusters, cluster, patch, { signal });
    },
  };
}
