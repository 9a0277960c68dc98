/** Which members of a pool to add and to remove. */
import type { PoolStrategy } from "../../api/v1beta2/index.ts";

export interface Member {
  readonly name: string;
  readonly createdAtMs: number;
  readonly domain: string | undefined;
  /**
   * `pending`: no server has run yet. `unavailable`: its Node is not ready, or not yet. `failed`: a health check has
   * given up on it. `gone`: its server has vanished.
   */
  readonly state: "pending" | "unavailable" | "available" | "failed" | "gone";
  readonly deleting: boolean;
  readonly outdated: boolean;
  /** Someone wants it to be the first to go at a scale-down. */
  readonly marked: boolean;
}

export interface Goal {
  readonly replicas: number;
  readonly maxSurge: number;
  readonly maxUnavailable: number;
  /** Empty where the machines choose their own location. */
  readonly domains: readonly string[];
  /** Whether servers are replaced merely to even out the domains. */
  readonly rebalance: boolean;
}

export type Cause = "unhealthy" | "marked" | "surplus" | "outdated" | "unbalanced";

export interface Removal {
  readonly member: Member;
  readonly cause: Cause;
}

export interface PoolPlan {
  /** The failure domain of each new member. */
  readonly create: (string | undefined)[];
  readonly remove: Removal[];
  /** Members that have to go, but must wait for their replacements. */
  readonly postponed: Removal[];
}

/** Percentages round as a Deployment's do, so that a rollout can always move. */
export function boundsOf(strategy: PoolStrategy, replicas: number): Pick<Goal, "maxSurge" | "maxUnavailable"> {
  const count = (value: number | string): number =>
    typeof value === "number" ? value : (Number.parseInt(value, 10) * replicas) / 100;
  const maxSurge = Math.ceil(count(strategy.maxSurge));
  return { maxSurge, maxUnavailable: Math.max(Math.floor(count(strategy.maxUnavailable)), maxSurge > 0 ? 0 : 1) };
}

export function planPool(members: readonly Member[], goal: Goal): PoolPlan {
  const present = members.filter((member) => !member.deleting);
  const isLost = (member: Member): boolean => member.state === "failed" || member.state === "gone";
  const sound = present.filter((member) => !isLost(member)).toSorted(byWorth);
  const { staying, leaving } = choose(sound, goal);
  const { remove, postponed } = pace(staying, leaving, goal);

  // A server that drains is still billed, and still holds its quota and its reserved address.
  const room = goal.replicas + goal.maxSurge - members.filter((member) => member.state !== "gone").length;
  return {
    create: place(Math.min(goal.replicas - staying.length, room), staying, goal.domains),
    remove: [...present.filter(isLost).map(because("unhealthy")), ...remove],
    postponed,
  };
}

const WORTH: Record<Member["state"], number> = { gone: 0, failed: 0, pending: 1, unavailable: 2, available: 3 };

/** The least valuable first: by state, then the newest. */
function byWorth(a: Member, b: Member): number {
  return WORTH[a.state] - WORTH[b.state] || b.createdAtMs - a.createdAtMs || a.name.localeCompare(b.name);
}

function because(cause: Cause): (member: Member) => Removal {
  return (member) => ({ member, cause });
}

/** Splits members, given least valuable first, into those that the pool ends up with and the rest. */
function choose(members: readonly Member[], goal: Goal): { staying: Member[]; leaving: Removal[] } {
  const marked = new Set(
    members.filter((member) => member.marked).slice(0, Math.max(0, members.length - goal.replicas)),
  );
  const others = members.filter((member) => !marked.has(member));
  const outdated = others.filter((member) => member.outdated);
  const current = others.filter((member) => !member.outdated);
  const leaving = [...[...marked].map(because("marked")), ...outdated.map(because("outdated"))];

  const surplus = leastNeeded(current, current.length - goal.replicas);
  const kept = without(current, surplus);
  if (!goal.rebalance || beyondShare(kept, goal).length === 0) {
    return { staying: kept, leaving: [...leaving, ...surplus.map(because("surplus"))] };
  }
  // A member that is still starting in a thin domain is a replacement, however much it looks like surplus.
  const misplaced = beyondShare(current, goal);
  const extra = new Set(surplus);
  const cause = (member: Member): Removal => because(extra.has(member) ? "surplus" : "unbalanced")(member);
  return { staying: without(current, misplaced), leaving: [...leaving, ...misplaced.map(cause)] };
}

function without(members: readonly Member[], some: readonly Member[]): Member[] {
  const dropped = new Set(some);
  return members.filter((member) => !dropped.has(member));
}

/** `count` members: the least valuable, and among equals those of the fullest domain. */
function leastNeeded(members: readonly Member[], count: number): Member[] {
  const queues = [...Map.groupBy(members, (member) => member.domain).values()];
  const worth = ([first]: Member[]): number => (first ? WORTH[first.state] : Infinity);
  return Array.from({ length: Math.max(0, count) }).flatMap(
    () => queues.toSorted((a, b) => worth(a) - worth(b) || b.length - a.length)[0]?.shift() ?? [],
  );
}

/** What each domain holds above an even share. The remainder of the division is granted to the fullest. */
function beyondShare(members: readonly Member[], { domains, replicas }: Goal): Member[] {
  return domains
    .map((domain) => members.filter((member) => member.domain === domain))
    .toSorted((a, b) => b.length - a.length)
    .flatMap((group, rank) => {
      const share = Math.floor(replicas / domains.length) + (rank < replicas % domains.length ? 1 : 0);
      return group.slice(0, Math.max(0, group.length - share));
    });
}

/** Lets as many of `leaving` go as the bounds allow. */
function pace(staying: readonly Member[], leaving: readonly Removal[], goal: Goal): Omit<PoolPlan, "create"> {
  const floor = Math.max(0, goal.replicas - goal.maxUnavailable);
  const isAvailable = (member: Member): boolean => member.state === "available";
  const isRolling = leaving.some(({ cause }) => cause === "outdated" || cause === "unbalanced");
  // While a replacement starts, the pool is above its size without anyone having scaled it down.
  const isStarting = !staying.every(isAvailable);
  let available = [...staying, ...leaving.map(({ member }) => member)].filter(isAvailable).length;
  // An old server that only looks unavailable, as all do while the workload cluster is out of reach, counts too.
  let spare =
    staying.filter(isAvailable).length + leaving.filter(({ member }) => member.state !== "pending").length - floor;

  const remove: Removal[] = [];
  const postponed: Removal[] = [];
  for (const removal of inOrderOfLeaving(staying, leaving)) {
    const { member, cause } = removal;
    const isFree = !isRolling || member.state === "pending" || (cause === "marked" && !isStarting);
    if (!isFree && (spare <= 0 || (isAvailable(member) && available <= floor))) postponed.push(removal);
    else {
      remove.push(removal);
      if (member.state !== "pending") spare -= 1;
      if (isAvailable(member)) available -= 1;
    }
  }
  // A scale-down in the middle of a rollout can leave more unfinished replacements than the surge allows.
  const excess = staying.length + postponed.length - goal.replicas - goal.maxSurge;
  const unfinished = staying.filter((member) => !isAvailable(member)).slice(0, Math.max(0, excess));
  return { remove: [...remove, ...unfinished.map(because("surplus"))], postponed };
}

function inOrderOfLeaving(staying: readonly Member[], leaving: readonly Removal[]): Removal[] {
  const crowd = new Map<string | undefined, number>();
  const join = ({ domain }: Member): number => {
    crowd.set(domain, (crowd.get(domain) ?? 0) + 1);
    return crowd.get(domain) ?? 0;
  };
  for (const member of staying) join(member);
  const rank = ({ member, cause }: Removal): number => (cause === "marked" ? 0 : WORTH[member.state]);
  return leaving
    .map((removal) => ({ removal, depth: join(removal.member) }))
    .toSorted((a, b) => rank(a.removal) - rank(b.removal) || b.depth - a.depth)
    .map(({ removal }) => removal);
}

/** A domain for each of `count` new members, always the emptiest. */
function place(count: number, staying: readonly Member[], domains: readonly string[]): (string | undefined)[] {
  const loads = domains.map((name) => ({ name, size: staying.filter((member) => member.domain === name).length }));
  return Array.from({ length: Math.max(0, count) }, () => {
    const [emptiest] = loads.toSorted((a, b) => a.size - b.size);
    if (emptiest) emptiest.size += 1;
    return emptiest?.name;
  });
}
