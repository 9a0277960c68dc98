import type { Clock } from "../../../lib/clock.ts";
import { type Condition, type ConditionStatus, getCondition, setCondition } from "../../../runtime/index.ts";
import type { Reason } from "./reasons.ts";
import type { NotReady, Result } from "./result.ts";
import { CONDITIONS, type ConditionType } from "./types.ts";

const CAUSES = Object.keys(CONDITIONS).filter((type) => CONDITIONS[type as ConditionType].bearing === "cause");

/** Sets the conditions in the status that one reconcile builds up. Nothing else does. */
export class ConditionWriter {
  readonly #status: { conditions?: Condition[] | undefined };
  readonly #clock: Pick<Clock, "wallTime">;
  /** What this reconcile has shown as False. */
  readonly #shown = new Map<ConditionType, NotReady>();
  /** The generation that this reconcile has acted on. */
  generation: number | undefined;

  constructor(status: { conditions?: Condition[] | undefined }, clock: Pick<Clock, "wallTime">, generation?: number) {
    this.#status = status;
    this.#clock = clock;
    this.generation = generation;
  }

  get(type: ConditionType): Condition | undefined {
    return getCondition(this.#status.conditions, type);
  }

  set(type: ConditionType, status: ConditionStatus, reason: Reason, message = ""): void {
    const update = { type, status, reason, message, observedGeneration: this.generation };
    this.#status.conditions = setCondition(this.#status.conditions, update, this.#clock.wallTime());
    this.#shown.delete(type);
  }

  remove(...types: ConditionType[]): void {
    this.keep((type) => !types.some((each) => each === type));
  }

  keep(wanted: (type: string) => boolean): void {
    this.#status.conditions &&= this.#status.conditions.filter(({ type }) => wanted(type));
  }

  /** Shows an outcome as a condition. A transient one leaves a True condition as it is. */
  report(type: ConditionType, outcome: Result<unknown>): void {
    const { bearing } = CONDITIONS[type];
    if (bearing === "cause") return;
    if (outcome.state === "ready") return bearing === "warning" ? this.remove(type) : this.set(type, "True", "Ready");
    if (outcome.transient && this.get(type)?.status === "True") return;
    this.set(type, "False", outcome.reason, type === "Ready" ? messageOf(outcome, type) : outcome.message);
    this.#shown.set(type, outcome);
  }

  /** Shows the outcome of the whole reconcile as Ready, with its cause, and marks every condition as current. */
  conclude(outcome: Result<unknown>): void {
    this.report("Ready", outcome);
    const cause = this.#shown.get("Ready");
    this.keep((type) => type === cause?.condition || !CAUSES.includes(type));
    if (cause?.condition && CAUSES.includes(cause.condition))
      this.set(cause.condition, "False", cause.reason, cause.message);
    // A reconcile that could not see has learnt nothing about what was stalled before.
    if (outcome.state === "ready" || this.#shown.size > 0) this.showProgress();
    this.#status.conditions &&= this.#status.conditions.map((each) => ({
      ...each,
      observedGeneration: this.generation,
    }));
  }

  /** Sets Stalled or Reconciling, as kstatus and Flux read them, from what this reconcile has shown. */
  showProgress(): void {
    const shown = [...this.#shown].toSorted(([a], [b]) => Number(b === "Ready") - Number(a === "Ready"));
    const stall = shown.find(([, { state }]) => state === "stalled");
    const [type, outcome] = stall ?? shown.find(([each]) => CONDITIONS[each].bearing !== "aside") ?? [];
    this.remove(stall ? "Reconciling" : "Stalled");
    if (!type || !outcome) this.remove("Reconciling");
    else this.set(stall ? "Stalled" : "Reconciling", "True", outcome.reason, messageOf(outcome, type));
  }
}

/** The message, after the name of the condition that it comes from. */
function messageOf({ condition, message }: NotReady, shownAs: ConditionType): string {
  const source = shownAs === "Ready" ? condition : shownAs;
  return source ? `${source}: ${message}` : message;
}

/** Takes apart the message of Ready, Reconciling or Stalled. */
export function sourceOf(summary: string): { condition: string | undefined; message: string } {
  const [, condition = "", message = ""] = /^(\w+): (.*)$/s.exec(summary) ?? [];
  return Object.hasOwn(CONDITIONS, condition) ? { condition, message } : { condition: undefined, message: summary };
}
