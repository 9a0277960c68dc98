import type { Clock } from "../lib/clock.ts";
import { HetznerError } from "./errors.ts";

/** How many further requests a piece of work may make on credit, once one of its requests has had its turn. */
export const CREDIT_REQUESTS = 12;
/** Urgent work has its turn while the debt is below this many requests, and so goes ahead of all other work. */
export const URGENT_DEBT_REQUESTS = 60;

/** A share of a project's budget, for work that someone untrusted can cause. */
export class Allowance {
  readonly #clock: Clock;
  readonly #burst: number;
  readonly #refillMs: number;
  #fullAtMs = 0;

  constructor(clock: Clock, { burst, perHour }: { burst: number; perHour: number }) {
    this.#clock = clock;
    this.#burst = burst;
    this.#refillMs = 3_600_000 / perHour;
  }

  /** How long until the next request may leave. */
  get waitMs(): number {
    return Math.max(0, this.#fullAtMs - this.#clock.now() - (this.#burst - 1) * this.#refillMs);
  }

  /** Throws when nothing is left, unless the request may be made on credit, as the later pages of a list are. */
  spend(onCredit = false): void {
    if (!onCredit) requireTurn(this.waitMs);
    this.#fullAtMs = Math.max(this.#fullAtMs, this.#clock.now()) + this.#refillMs;
  }

  /**
   * The account of one piece of work, such as a reconcile. Without credit, work that reads before it writes would spend
   * each refill on the read and never finish. Debts are paid off before the next turn, so the hourly rate holds.
   */
  forWork({ urgent }: { urgent: boolean }): Pick<Allowance, "spend"> {
    let credit = 0;
    const spend = (onCredit = false): void => {
      const waitMs = this.waitMs - (urgent ? URGENT_DEBT_REQUESTS * this.#refillMs : 0);
      if (waitMs <= 0) credit = CREDIT_REQUESTS;
      else if (credit > 0) credit -= 1;
      else if (!onCredit) requireTurn(waitMs);
      this.spend(true);
    };
    return { spend };
  }
}

function requireTurn(waitMs: number): void {
  if (waitMs <= 0) return;
  const message = "This cluster has spent its share of the Hetzner project's request budget. Waiting for a turn.";
  throw new HetznerError("budget_exhausted", message, { retryAfterMs: waitMs });
}
