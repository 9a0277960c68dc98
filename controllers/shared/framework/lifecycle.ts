import { FINALIZER } from "../../../api/names.ts";
import { isConflict, isNotFound, type ReconcileResult, waiting } from "../../../runtime/index.ts";
import type { Result } from "../conditions/index.ts";
import { isDeleting } from "../objects/index.ts";
import { unblockMove } from "./intent.ts";
import { type Reconciled, Reconciliation } from "./reconciliation.ts";

/** What the controller that owns a kind does with an object. The outcome becomes the Ready condition. */
export interface Lifecycle<T extends Reconciled> {
  /** Brings the world in line with the object. */
  apply(reconciliation: Reconciliation<T>): Promise<Result<unknown>>;
  /** Runs in place of `apply` while a deleted object has our finalizer, which goes when the outcome is ready. */
  remove?(reconciliation: Reconciliation<T>): Promise<Result<unknown>>;
  /** How much longer a new object is left alone. */
  holdOffMs?(object: T): number;
}

export async function showPaused<T extends Reconciled>(reconciliation: Reconciliation<T>): Promise<ReconcileResult> {
  return guarded(reconciliation, async () => {
    // No create is in flight, as this is the object's only reconcile.
    await reconciliation.store({ annotations: unblockMove(reconciliation.object) });
    reconciliation.conditions.set("Paused", "True", "Paused");
    return reconciliation.finish();
  });
}

export async function runLifecycle<T extends Reconciled>(
  reconciliation: Reconciliation<T>,
  lifecycle: Lifecycle<T>,
): Promise<ReconcileResult> {
  const { context, object, conditions, status } = reconciliation;
  const holdOffMs = lifecycle.holdOffMs?.(object) ?? 0;
  if (holdOffMs > 0) return { requeueAfterMs: holdOffMs };
  const finalizers = [FINALIZER, ...context.hooks.finalizers(object)];
  const remove = isDeleting(object) ? lifecycle.remove?.bind(lifecycle) : undefined;
  if (isDeleting(object) && !(remove && finalizers.some((each) => object.metadata.finalizers?.includes(each))))
    return {};
  return guarded(reconciliation, async () => {
    context.hooks.tidyStatus(status, conditions);
    const outcome = await reconciliation.attempt(() =>
      remove ? remove(reconciliation) : lifecycle.apply(reconciliation),
    );
    if (remove && outcome.state === "ready") {
      await reconciliation.store({ dropFinalizers: finalizers });
      return {};
    }
    if (outcome.state !== "ready") reconciliation.requeueAfter(outcome.retryAfterMs);
    conditions.conclude(remove && outcome.state !== "ready" ? { ...outcome, transient: false } : outcome);
    conditions.set("Paused", "False", "NotPaused");
    status.observedGeneration = conditions.generation;
    return reconciliation.finish();
  });
}

/** Shows an unexpected error on the object. The error itself goes to the log only, as it could hold anything. */
async function guarded<T extends Reconciled>(
  reconciliation: Reconciliation<T>,
  work: () => Promise<ReconcileResult>,
): Promise<ReconcileResult> {
  const { conditions, object, signal } = reconciliation;
  try {
    return await work();
  } catch (error) {
    if (isNotFound(error) && !(await reconciliation.exists())) return {};
    if (signal.aborted || isConflict(error) || error === reconciliation.failure) throw error;
    const failed = waiting("ReconcileFailed", "An unexpected error stopped the work. The manager's log has it.");
    conditions.conclude({ ...failed, transient: !isDeleting(object) });
    // The first error is the one to report.
    await reconciliation.writeStatus().catch(() => {});
    throw error;
  }
}
