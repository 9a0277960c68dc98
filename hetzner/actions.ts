import type { Clock } from "../lib/clock.ts";
import type { Caller } from "./budget.ts";
import type { CloudClient } from "./client.ts";
import { HetznerError } from "./errors.ts";
import { type Body, itemOf, listingOf, whole } from "./replies.ts";
import type { Action } from "./wire.ts";

/** Hetzner silently drops the IDs beyond this many. */
const IDS_PER_REQUEST = 25;
const FIRST_POLL_MS = 1200;
const DEADLINE_MS = 30_000;

interface Pending {
  action: Action;
  sinceMs: number;
  dueMs: number;
  end(error?: unknown): void;
}

export function actionsIn(reply: Body): Action[] {
  if (reply.actions) return whole(listingOf<Action>(reply, "actions"));
  return reply.action ? [itemOf<Action>(reply, "action")] : [];
}

/** Follows the running actions of a project together, at lengthening intervals. */
export class ActionTracker {
  readonly #client: CloudClient;
  readonly #clock: Clock;
  readonly #caller: Caller;
  readonly #pending = new Set<Pending>();
  #cancelTimer = (): void => {};
  #polling = false;

  constructor(client: CloudClient, clock: Clock, signal: AbortSignal) {
    this.#client = client;
    this.#clock = clock;
    this.#caller = { priority: "urgent", lane: "actions", signal };
    signal.addEventListener("abort", () => {
      this.#cancelTimer();
      for (const pending of this.#pending) pending.end(signal.reason);
    });
  }

  /** Resolves once the action has succeeded. Throws `action_failed`, or `action_pending` when it takes too long. */
  wait(action: Action): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#caller.signal.throwIfAborted();
      const nowMs = this.#clock.now();
      const end = (error?: unknown): void => {
        this.#pending.delete(pending);
        if (error) reject(error);
        else resolve();
      };
      const pending: Pending = { action, sinceMs: nowMs, dueMs: nowMs + FIRST_POLL_MS, end };
      this.#pending.add(pending);
      conclude(pending, action);
      this.#schedule();
    });
  }

  #schedule(): void {
    this.#cancelTimer();
    if (this.#polling || this.#pending.size === 0) return;
    const dueMs = Math.min(...[...this.#pending].map((pending) => pending.dueMs));
    this.#cancelTimer = this.#clock.setTimer(Math.max(0, dueMs - this.#clock.now()), () => void this.#poll());
  }

  async #poll(): Promise<void> {
    this.#polling = true;
    const batch = [...this.#pending].toSorted((a, b) => a.dueMs - b.dueMs).slice(0, IDS_PER_REQUEST);
    try {
      const reply = await this.#client.get("/actions", { id: batch.map(({ action }) => action.id) }, this.#caller);
      const found = new Map(
        this.#client.listingOf<Action>(reply, "actions").items.map((action) => [action.id, action]),
      );
      for (const pending of batch) conclude(pending, found.get(pending.action.id));
    } catch {
      // The actions run on regardless: ask again, until their deadline.
    }
    const nowMs = this.#clock.now();
    for (const pending of batch.filter((each) => this.#pending.has(each))) {
      const ageMs = nowMs - pending.sinceMs;
      if (pending.dueMs <= nowMs) pending.dueMs = nowMs + Math.max(FIRST_POLL_MS, ageMs / 2);
      if (ageMs < DEADLINE_MS) continue;
      const message = `Hetzner has not finished ${pending.action.command} yet.`;
      pending.end(new HetznerError("action_pending", message, { retryAfterMs: 10_000 }));
    }
    this.#polling = false;
    this.#schedule();
  }
}

function conclude(pending: Pending, action: Action | undefined): void {
  if (action?.status === "success") pending.end();
  if (action?.status === "error") pending.end(new HetznerError("action_failed", describeFailure(action)));
}

export function describeFailure({ command, error }: Action): string {
  return `Hetzner's action ${command} failed with ${error?.code ?? "no code"}${error?.message ? `: ${error.message}` : ""}.`;
}
