import {
  BLOCK_MOVE_ANNOTATION,
  DELETE_FOR_MOVE_ANNOTATION,
  PAUSED_ANNOTATION,
  WATCH_FILTER_LABEL,
} from "../../api/names.ts";
import {
  type Backoff,
  isConflict,
  isNotFound,
  type KubeObject,
  type ReconcileResult,
  waiting,
} from "../../runtime/index.ts";
import { caphFinalizers } from "../adoption/caph.ts";
import { HELD_RECHECK_MS, isHeld } from "../adoption/hold.ts";
import { forgetCaphStatus } from "../adoption/inherited.ts";
import { holdsOurFinalizer } from "../adoption/stage.ts";
import type { Context } from "./context.ts";
import { type Home, Pass, type Reconciled } from "./pass.ts";
import type { Result } from "./reasons.ts";
import { annotation, clusterKeyOf, hasAnnotation, isDeleting } from "./state.ts";

/** Slow enough that a failing request cannot drain the project's budget. */
export const CLOUD_BACKOFF: Backoff = { baseMs: 1000, maxMs: 60_000 };
/** The value of the block-move annotation when it is ours. */
export const BLOCKS_MOVE = "caphz";
const SKIP_NAMESPACE_ANNOTATION = "capi.syself.com/skip-namespace";

export interface Reconciler<T extends Reconciled> extends Home<T> {
  /** Brings the world in line with the object. The outcome becomes the Ready condition. */
  apply(pass: Pass<T>): Promise<Result<unknown>>;
  /** Runs in place of `apply` while a deleted object has our finalizer, which goes when the outcome is ready. */
  remove?(pass: Pass<T>): Promise<Result<unknown>>;
}

/** Whether this manager is the one to act on the object. */
export function isWatched({ options, caches }: Context, object: KubeObject): boolean {
  if (options.watchFilter && object.metadata.labels?.[WATCH_FILTER_LABEL] !== options.watchFilter) return false;
  return annotation(caches.namespaces.get(object.metadata.namespace ?? ""), SKIP_NAMESPACE_ANNOTATION) !== "true";
}

/** clusterctl move deletes an object with its finalizer in place, and marks it first. */
export function isPaused({ caches }: Context, object: KubeObject): boolean {
  const marked = hasAnnotation(object, PAUSED_ANNOTATION) || hasAnnotation(object, DELETE_FOR_MOVE_ANNOTATION);
  return marked || caches.clusters.get(clusterKeyOf(object) ?? "")?.spec?.paused === true;
}

/** The loop that all reconcilers share: pause, deletion, the finalizer's removal, and the status. */
export async function reconcileObject<T extends Reconciled>(
  context: Context,
  reconciler: Reconciler<T>,
  key: string,
  signal: AbortSignal,
): Promise<ReconcileResult> {
  const object = reconciler.informer.get(key);
  if (!object || !isWatched(context, object) || hasAnnotation(object, DELETE_FOR_MOVE_ANNOTATION)) return {};
  if (isHeld(context, object)) return { requeueAfterMs: HELD_RECHECK_MS };
  const pass = new Pass(context, reconciler, object, signal);
  try {
    if (await advance(pass, reconciler)) await pass.writeStatus();
  } catch (error) {
    if (isNotFound(error) && !(await context.kube.get(reconciler.resource, object.metadata, { signal }))) return {};
    if (!signal.aborted && !isConflict(error)) await showFailure(pass);
    throw error;
  }
  if (pass.failure) throw pass.failure;
  return { requeueAfterMs: pass.requeueAfterMs };
}

/** The error itself goes to the log only, as nothing is known about what it holds. */
async function showFailure<T extends Reconciled>(pass: Pass<T>): Promise<void> {
  const failed = waiting("ReconcileFailed", "An unexpected error stopped the work. The manager's log has it.");
  pass.report("Ready", { ...failed, passing: !isDeleting(pass.object) });
  // The first error is the one to report.
  await pass.writeStatus().catch(() => {});
}

/** False when there is no status to write. */
async function advance<T extends Reconciled>(pass: Pass<T>, reconciler: Reconciler<T>): Promise<boolean> {
  const { context, object } = pass;
  if (isPaused(context, object)) {
    // No create is in flight, as this is the object's only reconcile.
    if (annotation(object, BLOCK_MOVE_ANNOTATION) === BLOCKS_MOVE)
      await pass.store({ annotations: { [BLOCK_MOVE_ANNOTATION]: null } });
    pass.setCondition("Paused", "True", "Paused");
    return true;
  }
  const remove = isDeleting(object) ? reconciler.remove?.bind(reconciler) : undefined;
  if (isDeleting(object) && !(remove && holdsOurFinalizer(object))) return false;
  forgetCaphStatus(pass);
  const outcome = await pass.attempt(() => (remove ? remove(pass) : reconciler.apply(pass)));
  if (remove && outcome.state === "ready") {
    await pass.store({ finalizer: false, dropFinalizers: caphFinalizers(object) });
    return false;
  }
  pass.report("Ready", remove && outcome.state !== "ready" ? { ...outcome, passing: false } : outcome);
  pass.setCondition("Paused", "False", "NotPaused");
  pass.status.observedGeneration = pass.generation;
  pass.status.conditions = pass.status.conditions?.map((each) => ({ ...each, observedGeneration: pass.generation }));
  return true;
}
