import { ApiError } from "./errors.ts";
import type { Call } from "./state.ts";
import type { Action } from "./wire.ts";

export interface ActionPlan {
  command: string;
  /** The first one is locked while the action runs. */
  resources: [Action["resources"][number], ...Action["resources"]];
  durationMs?: number;
  /** Actions that must succeed before this one can end. */
  needs?: Action[];
  /** Runs when the action ends. An ApiError from it fails the action. */
  effect?: () => void;
  onFailure?: () => void;
}

const waiting = new WeakMap<Action, (() => void)[]>();

function afterAll(actions: Action[], resume: () => void): void {
  const running = actions.find(({ status }) => status === "running");
  if (running) waiting.get(running)?.push(() => afterAll(actions, resume));
  else resume();
}

function outcome(plan: ActionPlan): Action["error"] {
  if (plan.needs?.some(({ status }) => status === "error")) return { code: "canceled", message: "" };
  try {
    plan.effect?.();
    return null;
  } catch (error) {
    if (error instanceof ApiError) return { code: error.code, message: error.message };
    throw error;
  }
}

export function startAction({ world, project, byUser }: Call, plan: ActionPlan): Action {
  const action: Action = {
    id: world.nextID(),
    command: plan.command,
    status: "running",
    progress: 0,
    started: world.timestamp(),
    finished: null,
    resources: plan.resources,
    error: null,
  };
  const lockedID = plan.resources[0].id;
  project.actions.set(action.id, action);
  project.locks.set(lockedID, (project.locks.get(lockedID) ?? 0) + 1);
  waiting.set(action, []);
  const fault = byUser ? undefined : (project.faults.forAction(action) ?? world.faults.forAction(action));

  const finish = (): void => {
    const others = (project.locks.get(lockedID) ?? 1) - 1;
    if (others > 0) project.locks.set(lockedID, others);
    else project.locks.delete(lockedID);
    const injected = fault?.effect;
    action.error = injected?.kind === "fail" ? { code: injected.code, message: injected.message } : outcome(plan);
    action.status = action.error ? "error" : "success";
    action.progress = 100;
    action.finished = world.timestamp();
    if (action.error) plan.onFailure?.();
    for (const resume of waiting.get(action) ?? []) resume();
    waiting.delete(action);
  };
  world.scheduler.after(plan.durationMs ?? (world.timing.actionMs * (1 + world.random())) / 2, () =>
    afterAll(plan.needs ?? [], () => (fault?.effect.kind === "hang" ? fault.whenCleared(finish) : finish())),
  );
  return action;
}

export function requireUnlocked({ world, project, byUser }: Call, kind: string, id: number): void {
  if (byUser || !project.locks.has(id) || (kind !== "server" && !world.switches.lockDuringActions)) return;
  if (kind === "network") throw new ApiError("conflict", "the network was changed during the request, please retry");
  throw new ApiError("locked", `cannot perform operation because ${kind} is locked`);
}
