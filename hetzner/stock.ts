import type { Clock } from "../lib/clock.ts";
import { HetznerError } from "./errors.ts";
import { isGroupFull } from "./spread.ts";

/** Why Hetzner would not create a server: no stock, a quota of the account, or something wrong in the request. */
export type RefusalKind = "sold-out" | "quota" | "invalid";

export interface Refusal {
  readonly kind: RefusalKind;
  readonly message: string;
  readonly untilMs: number;
}

/** A server to be created, as far as refusals depend on it. */
export interface Order {
  readonly type: string;
  readonly location: string;
  /** A digest of the rest of the request that like machines have in common. */
  readonly shape?: string;
}

interface Gate {
  inFlight: number;
  width: number;
  lastMs: number;
  waiting: (() => void)[];
}

const HOLD_MS: Record<RefusalKind, number> = { "sold-out": 120_000, quota: 120_000, invalid: 300_000 };
const GATE_IDLE_MS = 2000;

export function refusalKind(error: unknown): RefusalKind | undefined {
  if (!(error instanceof HetznerError) || isGroupFull(error)) return undefined;
  if (["resource_unavailable", "placement_error", "maintenance"].includes(error.code)) return "sold-out";
  if (error.code === "resource_limit_exceeded") return "quota";
  if (error.code === "invalid_input" && /unsupported location for server type/i.test(error.message)) return "sold-out";
  return ["invalid_input", "invalid_server_type", "unsupported_error", "forbidden"].includes(error.code)
    ? "invalid"
    : undefined;
}

/** Remembers refused creates for a while, so that a hundred waiting machines cost one probe. */
export class Stock {
  readonly #clock: Clock;
  readonly #random: () => number;
  readonly #refusals = new Map<string, Refusal>();
  readonly #gates = new Map<string, Gate>();

  constructor(clock: Clock, random: () => number) {
    this.#clock = clock;
    this.#random = random;
  }

  /** The refusal that rules `order` out for now. */
  refusalOf(order: Order): Refusal | undefined {
    const nowMs = this.#clock.now();
    for (const [key, { untilMs }] of this.#refusals) if (untilMs <= nowMs) this.#refusals.delete(key);
    const keys = keysOf(order);
    return this.#refusals.get(keys["sold-out"]) ?? this.#refusals.get(keys.quota) ?? this.#refusals.get(keys.invalid);
  }

  /**
   * Runs `create` unless the order is ruled out, and returns the refusal if there is one. After a pause one create
   * of a type and location goes first, and each success lets one more run at once.
   */
  async attempt<T>(order: Order, create: () => Promise<T>): Promise<{ created: T } | { refused: Refusal }> {
    const gate = this.#gate(keysOf(order)["sold-out"]);
    while (gate.inFlight >= gate.width) await new Promise<void>((resume) => gate.waiting.push(resume));
    gate.inFlight += 1;
    try {
      const known = this.refusalOf(order);
      if (known) return { refused: known };
      const created = await create();
      gate.width += 1;
      return { created };
    } catch (error) {
      const kind = refusalKind(error);
      if (!kind || !(error instanceof Error)) throw error;
      gate.width = 1;
      const refused = {
        kind,
        message: error.message,
        untilMs: this.#clock.now() + HOLD_MS[kind] * (1 + this.#random() / 4),
      };
      this.#refusals.set(keysOf(order)[kind], refused);
      return { refused };
    } finally {
      gate.inFlight -= 1;
      gate.lastMs = this.#clock.now();
      for (const resume of gate.waiting.splice(0)) resume();
    }
  }

  #gate(key: string): Gate {
    const gate = this.#gates.get(key) ?? { inFlight: 0, width: 1, lastMs: 0, waiting: [] };
    if (gate.inFlight === 0 && this.#clock.now() - gate.lastMs > GATE_IDLE_MS) gate.width = 1;
    this.#gates.set(key, gate);
    return gate;
  }
}

function keysOf({ type, location, shape }: Order): Record<RefusalKind, string> {
  return {
    "sold-out": `${type} in ${location}`,
    quota: `quota for ${type}`,
    invalid: `${type} in ${location} as ${shape}`,
  };
}
