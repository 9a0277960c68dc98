import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { Gauge, keyOf, perRegistry, type ReconcileResult } from "../../runtime/index.ts";
import { accessCluster } from "../shared/access/index.ts";
import { type Context, defineController, isActive, type Runnable } from "../shared/framework/index.ts";
import { isDeleting, siblingKey } from "../shared/objects/index.ts";
import { ORPHAN_KINDS } from "./kinds.ts";
import { OrphanTracker } from "./tracker.ts";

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

/** Looks at each known cluster in turn, and only on its timer, so that checks in a row are minutes apart. */
export function orphanCollector(context: Context): Runnable[] {
  if (context.options.orphanCollector === "disabled") return [];
  const informer = context.caches.hetznerClusters;
  const gauge = orphanMetric(context.registry);
  const tracked = new Map<string, { trackers: OrphanTracker[]; namespace: string; cluster: string }>();
  const forget = (key: string): ReconcileResult => {
    const { namespace = "", cluster = "", trackers = [] } = tracked.get(key) ?? {};
    for (const { kind } of trackers) gauge.remove({ namespace, cluster, kind: kind.kind });
    tracked.delete(key);
    return {};
  };

  async function run(hetznerCluster: HetznerCluster, signal: AbortSignal): Promise<ReconcileResult> {
    const key = keyOf(hetznerCluster);
    const access = isDeleting(hetznerCluster) ? undefined : await accessCluster(context, hetznerCluster);
    if (access?.state !== "ready") return forget(key);
    const { namespace, name: cluster } = access.status.identity;
    const entry = tracked.get(key) ?? {
      namespace,
      cluster,
      trackers: ORPHAN_KINDS.map((kind) => new OrphanTracker(kind)),
    };
    tracked.set(key, entry);
    for (const tracker of entry.trackers) {
      await tracker.check({ ...access.status, context, signal });
      if (tracked.get(key) !== entry) break;
      gauge.set({ namespace, cluster, kind: tracker.kind.kind }, tracker.size);
    }
    return {};
  }

  // Even a pause between two checks starts the counts again.
  const review = (key = ""): unknown => isActive(context, informer.get(key)) || forget(key);
  informer.onChange(({ key }) => review(key));
  context.caches.clusters.onChange(({ object }) => review(siblingKey(object, object.spec?.infrastructureRef?.name)));
  const resync = { periodMs: CHECK_INTERVAL_MS, keys: () => informer.keys() };
  const backoff = { baseMs: CHECK_INTERVAL_MS, maxMs: CHECK_INTERVAL_MS };
  const timing = { concurrency: 4, backoff, resync, watches: [] };
  return [defineController(context, { name: "orphan-collector", informer, ...timing, run, otherwise: forget })];
}
