import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { Controller, Gauge, perRegistry } from "../../runtime/index.ts";
import { isHeld } from "../adoption/hold.ts";
import { accessCluster } from "../shared/access.ts";
import type { Context, Runnable } from "../shared/context.ts";
import { isPaused, isWatched } from "../shared/loop.ts";
import { isDeleting, isManagedElsewhere } from "../shared/state.ts";
import { Docket } from "./docket.ts";
import { QUARRIES } from "./quarries.ts";

const CHECK_INTERVAL_MS = 5 * 60_000;

const orphanMetric = perRegistry(
  (registers) =>
    new Gauge({
      name: "caphz_orphaned_resources",
      help: "Hetzner resources that carry a cluster's ID and have no owning object.",
      labelNames: ["namespace", "cluster", "kind"],
      registers,
    }),
);

interface Watch {
  dockets: Docket[];
  /** The labels of the cluster's series. */
  series: Map<Docket, { namespace: string; cluster: string; kind: string }>;
}

/** Looks at each known cluster in turn, and only on its timer, so that checks in a row are minutes apart. */
export function orphanCollector(context: Context): Runnable[] {
  if (context.options.orphanCollector === "disabled") return [];
  const informer = context.caches.hetznerClusters;
  const gauge = orphanMetric(context.registry);
  const watches = new Map<string, Watch>();
  const forget = (key: string): void => {
    for (const labels of watches.get(key)?.series.values() ?? []) gauge.remove(labels);
    watches.delete(key);
  };

  async function reconcile(key: string, signal: AbortSignal): Promise<void> {
    const hetznerCluster = informer.get(key);
    const access = isEligible(context, hetznerCluster) ? await accessCluster(context, hetznerCluster) : undefined;
    if (access?.state !== "ready") return forget(key);
    const { project, identity } = access.status;
    const watch = watches.get(key) ?? { dockets: QUARRIES.map((quarry) => new Docket(quarry)), series: new Map() };
    watches.set(key, watch);
    for (const docket of watch.dockets) {
      await docket.check({ ...access.status, context, signal });
      if (watches.get(key) !== watch) return;
      const { kind } = docket.quarry.collection(project);
      const labels = { namespace: identity.namespace, cluster: identity.name, kind };
      watch.series.set(docket, labels);
      gauge.set(labels, docket.size);
    }
  }

  // Even a pause between two checks starts the counts again.
  const review = (key: string): void => (isEligible(context, informer.get(key)) ? undefined : forget(key));
  informer.onChange(({ key }) => review(key));
  context.caches.clusters.onChange(({ object: { metadata, spec } }) =>
    review(`${metadata.namespace}/${spec?.infrastructureRef?.name}`),
  );
  const resync = { periodMs: CHECK_INTERVAL_MS, keys: () => informer.keys() };
  const backoff = { baseMs: CHECK_INTERVAL_MS, maxMs: CHECK_INTERVAL_MS };
  return [new Controller({ ...context, name: "orphan-collector", concurrency: 4, backoff, resync, reconcile })];
}

function isEligible(context: Context, cluster: HetznerCluster | undefined): cluster is HetznerCluster {
  if (!cluster || isDeleting(cluster) || isManagedElsewhere(cluster)) return false;
  return isWatched(context, cluster) && !isPaused(context, cluster) && !isHeld(context, cluster);
}
