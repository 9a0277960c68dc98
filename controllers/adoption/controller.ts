import { DELETE_FOR_MOVE_ANNOTATION } from "../../api/names.ts";
import type { HetznerCluster, HetznerMachine } from "../../api/v1beta2/index.ts";
import { Controller, isNotFound, keyOf, type KubeObject, type ReconcileResult } from "../../runtime/index.ts";
import { getCondition, stalled, waiting } from "../../runtime/index.ts";
import { differs, isNews } from "../shared/changes.ts";
import type { Context } from "../shared/context.ts";
import { hetznerClusters } from "../shared/kinds.ts";
import { CLOUD_BACKOFF, isPaused, isWatched } from "../shared/loop.ts";
import { Pass, type Reconciled } from "../shared/pass.ts";
import type { Result, Setback } from "../shared/reasons.ts";
import { clusterKeyOf, clusterNameOf, hasAnnotation, isManagedElsewhere } from "../shared/state.ts";
import type { Supervisor } from "../workload/hosted/supervisor.ts";
import { adopt } from "./adopt.ts";
import { CAPH_LEASE } from "./caph.ts";
import { type ClusterPass, machinesOf, passOver } from "./handover.ts";
import { caphLeadsIn } from "./hold.ts";
import { carryReadyOver } from "./inherited.ts";
import { ADOPTION_REASONS } from "./reasons.ts";
import { release } from "./release.ts";
import { clusterAwaitsAdoption, isAdopted, isFromCaph, isHandedBack, MACHINES } from "./stage.ts";

/** Takes clusters over from CAPH and hands them back. The other controllers leave a cluster alone meanwhile. */
export function adoptionController(context: Context, supervisor: Supervisor): Controller {
  const { caches, credentials, options, logger } = context;
  const informer = caches.hetznerClusters;
  const watchers = new Map<string, () => void>();
  const controller = new Controller({
    ...context,
    name: "adoption",
    backoff: CLOUD_BACKOFF,
    concurrency: options.clusterConcurrency,
    resync: { periodMs: options.syncPeriodMs, keys: () => informer.keys() },
    reconcile: (key, signal) => reconcile(context, { supervisor, watchers }, key, signal),
  });
  const wake = (cluster: KubeObject | undefined): void => {
    if (!cluster) return;
    watchers.get(keyOf(cluster))?.();
    controller.enqueue(keyOf(cluster));
  };
  informer.onChange((change) => {
    // The cluster's reconciler may write back a condition that has just been taken off.
    const blamesCaph = getCondition(change.object.status?.conditions, "Adopted")?.reason === "CAPHStillLeading";
    if (isNews(change) || blamesCaph) wake(change.object);
    // It may have had a claim on a namesake's resources.
    if (change.type === "deleted")
      informer
        .list()
        .filter(({ metadata }) => metadata.name === change.object.metadata.name)
        .forEach(wake);
  });
  caches.clusters.onChange((change) => {
    if (differs(change, ({ spec }) => spec?.paused)) wake(caches.hetznerClusterOf(change.key));
  });
  caches.infraMachines.HCloudMachine.onChange((change) => {
    if (isNews(change)) wake(caches.hetznerClusterOf(clusterKeyOf(change.object)));
  });
  credentials.onChange(wake);
  caches.caphLeaders.onChange(() => {
    const { namespaces } = caches.caphLeaders;
    if (namespaces.length > 0) logger.warn({ lease: CAPH_LEASE, namespaces }, "Waiting for CAPH to stop leading");
    else logger.info("No CAPH manager leads");
    informer.list().forEach(wake);
  });
  return controller;
}

async function reconcile(
  context: Context,
  { supervisor, watchers }: { supervisor: Supervisor; watchers: Map<string, () => void> },
  key: string,
  signal: AbortSignal,
): Promise<ReconcileResult> {
  const informer = context.caches.hetznerClusters;
  const cluster = informer.get(key);
  if (!cluster || !isWatched(context, cluster) || hasAnnotation(cluster, DELETE_FOR_MOVE_ANNOTATION)) return {};
  // A slow budget can stretch the work over minutes, in which CAPH may come back or the cluster be paused.
  const interrupted = new AbortController();
  const before = notNow(context, cluster);
  const watch = (): void => {
    if (!before && notNow(context, informer.get(key) ?? cluster)) interrupted.abort();
  };
  watchers.set(key, watch);
  const home = { resource: hetznerClusters, informer };
  const pass = new Pass(context, home, cluster, AbortSignal.any([signal, interrupted.signal]));
  try {
    if (isHandedBack(cluster)) await handBack(pass, supervisor);
    else await takeOver(pass);
    if (!isManagedElsewhere(cluster)) await pass.writeStatus();
  } catch (error) {
    if (isNotFound(error) || interrupted.signal.aborted) return { requeueAfterMs: 1000 };
    throw error;
  } finally {
    watchers.delete(key);
  }
  if (pass.failure) throw pass.failure;
  return { requeueAfterMs: pass.requeueAfterMs };
}

function stillLeading(context: Context, fromCaph: boolean): Setback | undefined {
  const namespace = caphLeadsIn(context, fromCaph);
  if (namespace === undefined) return undefined;
  const message = `A CAPH manager holds the Lease ${namespace}/${CAPH_LEASE}, so caphz changes nothing. Remove CAPH's Deployment.`;
  return stalled("CAPHStillLeading", message);
}

function notNow(context: Context, cluster: HetznerCluster): Setback | undefined {
  const leading = stillLeading(context, true);
  if (leading) return leading;
  if (isPaused(context, cluster)) return waiting("Paused", "The cluster is paused. Resume it to go on.");
  return clusterNameOf(cluster) ? undefined : waiting("WaitingForCluster", "No Cluster owns this object.");
}

async function guarded(
  pass: ClusterPass,
  work: (pass: ClusterPass) => Promise<Result<unknown>>,
): Promise<Result<unknown>> {
  return notNow(pass.context, pass.object) ?? pass.attempt(() => work(pass));
}

async function takeOver(pass: ClusterPass): Promise<void> {
  const { context, object } = pass;
  const { caches } = context;
  if (pass.condition("Released")) pass.removeCondition("Released");
  if (clusterAwaitsAdoption(caches, object)) {
    const outcome = await guarded(pass, adopt);
    if (outcome.state !== "ready") showSetback(pass, outcome);
    return;
  }
  showLeader(pass);
  const informer = caches.infraMachines.HCloudMachine;
  const awaiting = (): HetznerMachine[] =>
    informer.byIndex(MACHINES.awaiting, clusterKeyOf(object) ?? "").filter((each) => !isPaused(context, each));
  if (awaiting().length === 0 || stillLeading(context, true)) return;
  const outcome = await guarded(pass, adopt);
  if (outcome.state !== "ready") await showOnEach(pass, awaiting(), "Adopted", outcome);
}

/** A cluster that is only being examined may never have seen CAPH, and shows ordinary troubles in the ordinary place. */
function showSetback(pass: ClusterPass, setback: Setback): void {
  const { reason } = setback;
  if (isFromCaph(pass.object) || reason in ADOPTION_REASONS) show(pass, "Adopted", setback);
  else if (reason !== "Paused") pass.report("Ready", setback);
  if (reason === "Paused") pass.setCondition("Paused", "True", "Paused");
  else if (reason !== "CAPHStillLeading") pass.setCondition("Paused", "False", "NotPaused");
}

/** Says why a cluster that needs no adoption is at a standstill, and takes that back afterwards. */
function showLeader(pass: ClusterPass): void {
  const leading = stillLeading(pass.context, isFromCaph(pass.object));
  if (leading) return show(pass, "Adopted", leading);
  if (pass.condition("Adopted")?.reason !== "CAPHStillLeading") return;
  if (isAdopted(pass.object)) pass.setCondition("Adopted", "True", "Adopted");
  else pass.removeCondition("Adopted");
}

async function handBack(pass: ClusterPass, supervisor: Supervisor): Promise<void> {
  // Once CAPH leads, the cluster is CAPH's to write to.
  if (pass.condition("Released")?.status === "True") return;
  if (isManagedElsewhere(pass.object) && stillLeading(pass.context, true)) return;
  await supervisor.stop(keyOf(pass.object));
  const outcome = await guarded(pass, release);
  if (isManagedElsewhere(pass.object)) await showOnEach(pass, machinesOf(pass), "Released", outcome);
  else show(pass, "Released", outcome);
}

function show<T extends Reconciled>(pass: Pass<T>, type: "Adopted" | "Released", outcome: Result<unknown>): void {
  carryReadyOver(pass);
  if (outcome.state === "ready") pass.setCondition(type, "True", type);
  else pass.report(type, { ...outcome, passing: false });
}

async function showOnEach(
  pass: ClusterPass,
  machines: readonly HetznerMachine[],
  type: "Adopted" | "Released",
  outcome: Result<unknown>,
): Promise<void> {
  if (outcome.state !== "ready") pass.requeueAfter(outcome.retryAfterMs);
  for (const machine of machines) {
    const machinePass = passOver(pass, machine);
    show(machinePass, type, outcome);
    await machinePass.writeStatus();
  }
}
