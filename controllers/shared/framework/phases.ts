import { ready } from "../../../runtime/index.ts";
import { CONDITIONS, type ConditionType, type Result, worstOf } from "../conditions/index.ts";
import { hasWorked } from "../objects/index.ts";
import { type Reconciled, Reconciliation } from "./reconciliation.ts";

/** One step of a reconcile. It looks at the present state, and is safe to repeat after a crash at any `await`. */
export interface Phase<From, To = unknown> {
  run(scope: From): Result<To> | Promise<Result<To>>;
  /** Shows the outcome. If Ready does not sum this condition up, the phase cannot stop the others. */
  condition?: ConditionType;
  /** The phase is skipped unless this holds. */
  when?(scope: From): boolean;
}

/**
 * A reconcile as a list of phases. `open` gathers what they share. They run in order, until one is not ready. Those
 * in an inner list all run, even if one of them is not ready.
 */
export function inPhases<T extends Reconciled, Scope>(
  open: Omit<Phase<Reconciliation<T>, Scope>, "when">,
  phases: readonly (Phase<Scope> | Phase<Scope>[])[],
): (reconciliation: Reconciliation<T>) => Promise<Result> {
  return async (reconciliation) => {
    const opened = await reconciliation.step(open.condition, () => open.run(reconciliation));
    if (opened.state !== "ready") return opened;
    const scope = opened.status;
    const summedUp = hasWorked(reconciliation.object) ? ["part", "cause"] : ["part", "cause", "setup"];
    for (const group of phases) {
      const outcomes: Result<unknown>[] = [];
      for (const phase of [group].flat()) {
        if (phase.when?.(scope) === false) continue;
        const outcome = await reconciliation.step(phase.condition, () => phase.run(scope));
        if (!phase.condition || summedUp.includes(CONDITIONS[phase.condition].bearing)) outcomes.push(outcome);
      }
      const worst = worstOf(outcomes);
      if (worst.state !== "ready") return worst;
    }
    return ready();
  };
}
