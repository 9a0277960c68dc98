import type { HetznerCluster, HetznerMachine } from "../../api/v1beta2/index.ts";
import { getCondition, isNotFound, keyOf, type KubeObject, stalled, waiting } from "../../runtime/index.ts";
import { ADOPTION_REASONS, type NotReady, type Result } from "../shared/conditions/index.ts";
import {
  changedByOthers,
  type Context,
  defineController,
  type HostedControllers,
  type Keys,
  type Reconciled,
  Reconciliation,
  type Runnable,
  watch,
  watchCredentials,
  watchOwn,
} from "../shared/framework/index.ts";
import { clusterKeyOf, clusterNameOf, isManagedElsewhere, isPaused } from "../shared/objects/index.ts";
import { adopt } from "./adopt.ts";
import { type ClusterReconciliation, machinesOf, reconciliationOf } from "./handover.ts";
import { type CaphContext, caphLeadsIn } from "./hold.ts";
import { carryReadyOver } from "./hooks.ts";
import { CAPH_LEASE } from "./names.ts";
import { release } from "./release.ts";
import { clusterAwaitsAdoption, isAdopted, isFromCaph, isHandedBack, MACHINES } from "./stage.ts";

/** Takes clusters over from CAPH and hands them back. The other controllers leave a cluster alone meanwhile. */
export function adoptionController(context: Context, caph: CaphContext, hosted: HostedControllers): Runnable {
  const { caches, options, logger } = context;
  const informer = caches.hetznerClusters;
  // A slow budget can stretch the work over minutes, in which CAPH may come back or the cluster be paused.
  const running = new Map<string, AbortController>();
  const interrupt = (): void => {
    for (const [key, work] of running) {
      const cluster = informer.get(key);
      if (cluster && notNow(caph, cluster)) work.abort();
    }
  };
  for (const source of [informer, caches.clusters, caph.leaders]) source.onChange(interrupt);
  caph.leaders.onChange(() => {
    const { namespaces } = caph.leaders;
    if (namespaces.length > 0) logger.warn({ lease: CAPH_LEASE, namespaces }, "Waiting for CAPH to stop leading");
    else logger.info("No CAPH manager leads");
  });
  const namesakesOf = ({ metadata }: KubeObject): Keys =>
    informer.list().filter((each) => each.metadata.name === metadata.name);
  return defineController(context, {
    name: "adoption",
    informer,
    concurrency: options.clusterConcurrency,
    despite: ["managedElsewhere", "handover", "paused"],
    watches: [
      watchOwn(informer),
      // The cluster's reconciler may write back a condition that has just been taken off.
      watch(
        informer,
        ({ object }) => getCondition(object.status?.conditions, "Adopted")?.reason === "CAPHStillLeading" && object,
      ),
      // A deleted cluster may have blocked the adoption of another cluster with the same name.
      watch(informer, ({ type, object }) => type === "deleted" && namesakesOf(object)),
      watch(caches.clusters, ({ key }) => caches.hetznerClusterOf(key), { reads: ({ spec }) => spec?.paused }),
      watch(
        caches.infraMachines.HCloudMachine,
        (change) => changedByOthers(change) && caches.hetznerClusterOf(clusterKeyOf(change.object)),
      ),
      watchCredentials(context, (cluster) => cluster),
      (wake) => caph.leaders.onChange(() => wake(informer.keys())),
    ],
    async run(cluster, signal) {
      const work = new AbortController();
      if (!notNow(caph, cluster)) running.set(keyOf(cluster), work);
      const reconciliation = new Reconciliation(context, informer, cluster, AbortSignal.any([signal, work.signal]));
      try {
        await (isHandedBack(cluster) ? handBack(caph, reconciliation, hosted) : takeOver(caph, reconciliation));
        return await reconciliation.finish({ writeStatus: !isManagedElsewhere(cluster) });
      } catch (error) {
        if (isNotFound(error) || work.signal.aborted) return { requeueAfterMs: 1000 };
        throw error;
      } finally {
        running.delete(keyOf(cluster));
      }
    },
  });
}

function stillLeading(caph: CaphContext, fromCaph: boolean): NotReady | undefined {
  const namespace = caphLeadsIn(caph, fromCaph);
  if (namespace === undefined) return undefined;
  const message = `A CAPH manager holds the Lease ${namespace}/${CAPH_LEASE}, so caphz changes nothing. Remove CAPH's Deployment.`;
  return stalled("CAPHStillLeading", message);
}

function notNow(caph: CaphContext, cluster: HetznerCluster): NotReady | undefined {
  const leading = stillLeading(caph, true);
  if (leading) return leading;
  if (isPaused(cluster, caph.caches.clusterOf(cluster)))
    return waiting("Paused", "The cluster is paused. Resume it to go on.");
  return clusterNameOf(cluster) ? undefined : waiting("WaitingForCluster", "No Cluster owns this object.");
}

async function guarded(
  caph: CaphContext,
  reconciliation: ClusterReconciliation,
  work: (reconciliation: ClusterReconciliation) => Promise<Result<unknown>>,
): Promise<Result<unknown>> {
  return notNow(caph, reconciliation.object) ?? reconciliation.attempt(() => work(reconciliation));
}

async function takeOver(caph: CaphContext, reconciliation: ClusterReconciliation): Promise<void> {
  const { object } = reconciliation;
  const { caches } = caph;
  reconciliation.conditions.remove("Released");
  if (clusterAwaitsAdoption(caches, object)) {
    const outcome = await guarded(caph, reconciliation, adopt);
    if (outcome.state !== "ready") showNotReady(reconciliation, outcome);
    return;
  }
  showLeader(caph, reconciliation);
  const informer = caches.infraMachines.HCloudMachine;
  const awaiting = (): HetznerMachine[] =>
    informer
      .byIndex(MACHINES.awaiting, clusterKeyOf(object) ?? "")
      .filter((each) => !isPaused(each, caph.caches.clusterOf(each)));
  if (awaiting().length === 0 || stillLeading(caph, true)) return;
  const outcome = await guarded(caph, reconciliation, adopt);
  if (outcome.state !== "ready") await showOnEach(reconciliation, awaiting(), "Adopted", outcome);
}

/** A cluster that is only being examined may never have been CAPH's, so its trouble shows in the usual conditions. */
function showNotReady(reconciliation: ClusterReconciliation, notReady: NotReady): void {
  const { reason } = notReady;
  if (isFromCaph(reconciliation.object) || reason in ADOPTION_REASONS) show(reconciliation, "Adopted", notReady);
  else if (reason !== "Paused") {
    reconciliation.report("Ready", notReady);
    reconciliation.conditions.showProgress();
  }
  if (reason === "Paused") reconciliation.conditions.set("Paused", "True", "Paused");
  else if (reason !== "CAPHStillLeading") reconciliation.conditions.set("Paused", "False", "NotPaused");
}

/** While CAPH leads, caphz stops work on its own clusters too. This shows why, and removes the condition afterwards. */
function showLeader(caph: CaphContext, reconciliation: ClusterReconciliation): void {
  const leading = stillLeading(caph, isFromCaph(reconciliation.object));
  if (leading) return show(reconciliation, "Adopted", leading);
  if (reconciliation.conditions.get("Adopted")?.reason !== "CAPHStillLeading") return;
  if (isAdopted(reconciliation.object)) reconciliation.conditions.set("Adopted", "True", "Adopted");
  else reconciliation.conditions.remove("Adopted");
  if (reconciliation.conditions.get("Stalled")?.reason === "CAPHStillLeading")
    reconciliation.conditions.remove("Stalled");
}

async function handBack(
  caph: CaphContext,
  reconciliation: ClusterReconciliation,
  hosted: HostedControllers,
): Promise<void> {
  // Once CAPH leads, the cluster is CAPH's to write to.
  if (reconciliation.conditions.get("Released")?.status === "True") return;
  if (isManagedElsewhere(reconciliation.object) && stillLeading(caph, true)) return;
  await hosted.stop(keyOf(reconciliation.object));
  const outcome = await guarded(caph, reconciliation, release);
  if (isManagedElsewhere(reconciliation.object))
    await showOnEach(reconciliation, machinesOf(reconciliation), "Released", outcome);
  else show(reconciliation, "Released", outcome);
}

function show<T extends Reconciled>(
  reconciliation: Reconciliation<T>,
  type: "Adopted" | "Released",
  outcome: Result<unknown>,
): void {
  carryReadyOver(reconciliation);
  if (outcome.state === "ready") reconciliation.conditions.set(type, "True", type);
  else reconciliation.report(type, { ...outcome, transient: false });
  reconciliation.conditions.showProgress();
}

async function showOnEach(
  reconciliation: ClusterReconciliation,
  machines: readonly HetznerMachine[],
  type: "Adopted" | "Released",
  outcome: Result<unknown>,
): Promise<void> {
  if (outcome.state !== "ready") reconciliation.requeueAfter(outcome.retryAfterMs);
  for (const machine of machines) {
    const ofMachine = reconciliationOf(reconciliation, machine);
    show(ofMachine, type, outcome);
    await ofMachine.writeStatus();
  }
}
