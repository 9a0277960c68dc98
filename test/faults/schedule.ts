import { createHash } from "node:crypto";

export const CLUSTERS = ["red", "blue"] as const;
export type ClusterName = (typeof CLUSTERS)[number];

/** What users do. `pick` chooses among the machines that the cluster has at that moment. */
export type Action = { cluster: ClusterName } & (
  | { do: "create"; network: boolean; firewalls: boolean; spread: boolean }
  | { do: "scale"; by: number; pick: number }
  | { do: "roll"; pick: number }
  | { do: "delete"; order: "machines first" | "all at once" }
  | { do: "pause"; forS: number }
  | { do: "rotate token"; revokeAfterS: number }
  | { do: "use wrong token"; forS: number }
  | { do: "delete server by hand"; pick: number }
);

/** What goes wrong. Each ends after `forS` seconds. */
export type Fault = { forS: number } & (
  | { do: "lose replies" | "5xx" | "5xx after effect" | "429"; route: string; times: number }
  | { do: "fail actions" | "stall actions"; command: string; times: number }
  | { do: "drain budget" }
  | { do: "list late"; byS: number }
  | { do: "sell out"; type: string }
  | { do: "stale cache" | "lose API replies"; plural: string }
  | { do: "kill manager" | "lose lease" | "cut API connections" | "restart API server" }
  | { do: "kill manager during"; route: string; effect: "before" | "after" }
);

/** `afterS` counts from the step before, on the fast clock. */
export type Step = { afterS: number } & (Action | Fault);

const WRITES = ["POST /servers", "POST /servers", "POST *", "POST *", "DELETE *"];
const ROUTES = [...WRITES, "GET /servers", "GET *", "*"];
const COMMANDS = ["create_server", "start_server", "attach_to_network", "add_target", "apply_firewall", "*"];
const WATCHED = ["hetznermachines", "hetznermachines", "hetznerclusters", "machines", "clusters", "secrets"];

class Dice {
  readonly #seed: number;
  #throws = 0;

  constructor(seed: number) {
    this.#seed = seed;
  }

  /** Both ends included. */
  between(low: number, high: number): number {
    const value = createHash("sha256")
      .update(`${this.#seed}/${this.#throws++}`)
      .digest()
      .readUInt32BE();
    return low + (value % (high - low + 1));
  }

  oneOf<const T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)] as T;
  }

  chance(percent: number): boolean {
    return this.between(1, 100) <= percent;
  }
}

function aCreate(dice: Dice, cluster: ClusterName): Action {
  return { do: "create", cluster, network: dice.chance(80), firewalls: dice.chance(50), spread: dice.chance(50) };
}

function aDelete(dice: Dice, cluster: ClusterName): Action {
  return { do: "delete", cluster, order: dice.oneOf(["machines first", "all at once"]) };
}

function anAction(dice: Dice, cluster: ClusterName): Action {
  const [pick, forS] = [dice.between(0, 9), dice.between(5, 60)];
  return dice.oneOf<Action>([
    { do: "scale", cluster, by: dice.between(1, 2), pick },
    { do: "scale", cluster, by: -1, pick },
    { do: "scale", cluster, by: -1, pick: 0 },
    { do: "roll", cluster, pick },
    { do: "roll", cluster, pick },
    aDelete(dice, cluster),
    { do: "pause", cluster, forS },
    { do: "rotate token", cluster, revokeAfterS: dice.oneOf([0, 30]) },
    { do: "use wrong token", cluster, forS },
    { do: "delete server by hand", cluster, pick },
  ]);
}

function aFault(dice: Dice): Fault {
  const [forS, times, route] = [dice.between(20, 120), dice.oneOf([1, 2, 5, 50]), dice.oneOf(ROUTES)];
  // A restart takes seconds of CPU, and hits every seed that runs at the time.
  if (dice.between(1, 400) === 1) return { do: "restart API server", forS };
  return dice.oneOf<Fault>([
    { do: "lose replies", route: dice.oneOf(WRITES), times, forS },
    { do: "lose replies", route, times, forS },
    { do: "5xx", route, times, forS },
    { do: "5xx after effect", route: dice.oneOf(WRITES), times, forS },
    { do: "429", route, times, forS },
    { do: "drain budget", forS },
    { do: "fail actions", command: dice.oneOf(COMMANDS), times, forS },
    { do: "fail actions", command: dice.oneOf(COMMANDS), times, forS },
    { do: "stall actions", command: dice.oneOf(COMMANDS), times, forS },
    { do: "list late", byS: dice.between(3, 25), forS: 2 * forS },
    { do: "list late", byS: 25, forS: 2 * forS },
    { do: "sell out", type: dice.oneOf(["cx23", "*"]), forS },
    { do: "stale cache", plural: dice.oneOf(WATCHED), forS },
    { do: "stale cache", plural: dice.oneOf(WATCHED), forS },
    { do: "lose API replies", plural: dice.oneOf(["hetznermachines", "hetznerclusters"]), forS: forS / 4 },
    { do: "kill manager", forS: 0 },
    { do: "kill manager during", route: dice.oneOf(WRITES), effect: dice.oneOf(["before", "after"]), forS },
    { do: dice.oneOf(["lose lease", "cut API connections"]), forS },
  ]);
}

/** Something is ordered, and deleted before Hetzner lists it. Chance alone would rarely line this up. */
function aChangeOfMind(dice: Dice, cluster: ClusterName, exists: boolean): Step[] {
  const late: Step = { afterS: 60, do: "list late", byS: 25, forS: 60 };
  const kill: Step = { afterS: dice.between(4, 15), do: "kill manager", forS: 0 };
  if (!exists) return [late, { afterS: 0, ...aCreate(dice, cluster) }, kill, { afterS: 0, ...aDelete(dice, cluster) }];
  const lose: Step = { afterS: 0, do: "lose replies", route: "POST /servers", times: 1, forS: 30 };
  const scale = (afterS: number, by: number): Step => ({ afterS, do: "scale", cluster, by, pick: 0 });
  return dice.chance(50) ? [late, lose, scale(0, 1), scale(kill.afterS, -1)] : [late, scale(0, 1), kill, scale(0, -1)];
}

/** The steps of a seed, always the same. Faults come just before actions, so that they have something to hit. */
export function scheduleOf(seed: number): Step[] {
  const dice = new Dice(seed);
  const steps: Step[] = [];
  const existing = new Set<ClusterName>();
  for (let round = dice.between(6, 9); round > 0; round -= 1) {
    const cluster = CLUSTERS.find((name) => !steps.some((step) => "cluster" in step && step.cluster === name));
    const target = cluster ?? dice.oneOf(CLUSTERS);
    const action = existing.has(target) ? anAction(dice, target) : aCreate(dice, target);
    if (action.do === "delete") existing.delete(target);
    else existing.add(target);
    const faults = Array.from({ length: dice.oneOf([0, 1, 1, 2]) }, () => aFault(dice));
    const afterS = steps.length === 0 ? 0 : dice.oneOf([2, 8, 20, 40, 60]);
    steps.push(...[...faults, action].map((step, index) => ({ afterS: index === 0 ? afterS : 0, ...step })));
  }
  const last = dice.oneOf(CLUSTERS);
  return dice.chance(50) ? [...steps, ...aChangeOfMind(dice, last, existing.has(last))] : steps;
}

export function describeStep({ afterS, do: what, ...details }: Step): string {
  const fields = Object.entries(details).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return `+${String(afterS).padStart(2)}s ${what} ${fields.join(" ")}`;
}
