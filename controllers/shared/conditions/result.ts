import { type NotReady as NotReadyFor, type Ready, ready } from "../../../runtime/index.ts";
import type { Reason } from "./reasons.ts";
import type { ConditionType } from "./types.ts";

export type NotReady = NotReadyFor<Reason> & {
  /** Says that something could not be seen, not that it is wrong. It never turns a True condition False. */
  transient?: boolean;
  /** The condition of the step that gave this outcome. */
  condition?: ConditionType;
};

export type Result<Status = undefined> = Ready<Status> | NotReady;

/** The outcome that stands for several: the first that needs a person, or else the first that is not ready. */
export function worstOf(outcomes: readonly Result<unknown>[]): Result {
  const obstacles = outcomes.filter((outcome) => outcome.state !== "ready");
  return obstacles.find(({ state }) => state === "stalled") ?? obstacles[0] ?? ready();
}
