import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { boundsOf, planPool } from "./plan.ts";

const DOMAINS = ["fsn1", "nbg1", "hel1"];
let serial = 0;

function aMember(fields = {}) {
  serial += 1;
  const flags = { deleting: false, outdated: false, marked: false };
  return { name: `m${serial}`, createdAtMs: serial, domain: undefined, state: "available", ...flags, ...fields };
}

const several = (count, fields) => Array.from({ length: count }, () => aMember(fields));
const aGoal = (fields) => ({ maxSurge: 1, maxUnavailable: 0, domains: [], rebalance: true, ...fields });
const removed = (members, goal) => planPool(members, aGoal(goal)).remove.map(({ member }) => member);
const available = (members) => members.filter((member) => member.state === "available" && !member.deleting).length;
const billed = (members) => members.filter((member) => member.state !== "gone").length;

function apply(members, plan) {
  const leaving = new Set(plan.remove.map(({ member }) => member));
  return [
    ...members.map((member) => (leaving.has(member) ? { ...member, deleting: true } : member)),
    ...plan.create.map((domain) => aMember({ domain, state: "pending" })),
  ];
}

/** Plans until nothing changes. In between, deletions end and the members that `boot` picks change their state. */
function settle(start, goal, boot, onPlan = () => {}) {
  let members = start;
  for (let round = 0; round < 200; round += 1) {
    const plan = planPool(members, goal);
    const planned = apply(members, plan);
    onPlan(members, planned, plan);
    const next = planned.filter((member) => !member.deleting).map(boot);
    if (JSON.stringify(next) === JSON.stringify(members)) return members;
    members = next;
  }
  throw new Error("The pool never comes to rest");
}

const pools = fc
  .record({
    replicas: fc.nat(14),
    maxSurge: fc.nat(4),
    maxUnavailable: fc.nat(4),
    domains: fc.subarray(DOMAINS),
    rebalance: fc.boolean(),
    members: fc.array(
      fc.record({
        domain: fc.constantFrom(...DOMAINS),
        state: fc.constantFrom("available", "available", "available", "unavailable", "pending", "failed", "gone"),
        deleting: fc.constantFrom(false, false, false, true),
        outdated: fc.boolean(),
        marked: fc.constantFrom(false, false, false, true),
      }),
      { maxLength: 20, size: "max" },
    ),
  })
  .map(({ members, ...goal }) => {
    const isBarred = ({ domain }) => goal.domains.length > 0 && !goal.domains.includes(domain);
    return {
      goal: { ...goal, ...boundsOf(goal, goal.replicas) },
      members: members.map((member) => aMember({ ...member, outdated: member.outdated || isBarred(member) })),
    };
  });

function forAnyPool(check) {
  fc.assert(fc.property(pools, check), { numRuns: 1500 });
}

function keepsBounds({ replicas, maxSurge, maxUnavailable }) {
  return (before, after, plan) => {
    const byRequest = plan.remove.filter(({ cause, member }) => cause === "marked" && member.state === "available");
    const floor = Math.min(available(before), replicas - maxUnavailable);
    expect(available(after)).toBeGreaterThanOrEqual(floor - byRequest.length);
    expect(billed(after)).toBeLessThanOrEqual(Math.max(billed(before), replicas + maxSurge));
  };
}

describe("from any state", () => {
  test("a pool whose servers come up ends at its size, up to date and balanced, and keeps its bounds", () => {
    const next = { pending: "unavailable", unavailable: "available" };
    const boot = (member) => ({ ...member, state: next[member.state] ?? member.state });
    forAnyPool(({ members, goal }) => {
      const end = settle(members, goal, boot, keepsBounds(goal));

      expect(end.map(({ state, outdated }) => [state, outdated])).toEqual(
        Array.from({ length: goal.replicas }, () => ["available", false]),
      );
      const sizes = goal.domains.map((domain) => end.filter((member) => member.domain === domain).length);
      if (goal.rebalance) expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1);
    });
  });

  test("a pool whose new servers never become ready comes to rest within its bounds", () => {
    const boot = (member) => (member.state === "pending" ? { ...member, state: "unavailable" } : member);
    forAnyPool(({ members, goal }) => {
      const end = settle(members, goal, boot, keepsBounds(goal));

      expect(end.length).toBeGreaterThanOrEqual(goal.replicas);
      expect(end.length).toBeLessThanOrEqual(goal.replicas + goal.maxSurge);
    });
  });

  test("the bounds hold when a plan is cut short by a crash", () => {
    fc.assert(
      fc.property(pools, fc.nat(5), fc.nat(5), ({ members, goal }, creates, removals) => {
        const whole = planPool(members, goal);
        const cut = apply(members, { create: whole.create.slice(0, creates), remove: whole.remove.slice(0, removals) });
        const plan = planPool(cut, goal);
        keepsBounds(goal)(cut, apply(cut, plan), plan);
      }),
      { numRuns: 1500 },
    );
  });
});

test("new members are spread over the domains", () => {
  const { create } = planPool(several(2, { domain: "fsn1" }), aGoal({ replicas: 7, domains: DOMAINS }));

  expect(create).toEqual(["nbg1", "hel1", "nbg1", "hel1", "fsn1"]);
});

test("a scale-down takes marked, then unready, then outdated members", () => {
  const order = [{ marked: true }, { state: "unavailable", outdated: true }, { outdated: true }].map(aMember);
  const members = [...several(2), ...order.toReversed()];

  expect(removed(members, { replicas: 2 })).toEqual(order);
  expect(removed(members, { replicas: 4 })).toEqual(order.slice(0, 1));
});

test("a scale-down takes an unready member before a ready one, and otherwise thins the fullest domain", () => {
  const unready = aMember({ domain: "nbg1", state: "unavailable" });
  const members = [unready, aMember({ domain: "nbg1" }), ...several(3, { domain: "fsn1" })];

  expect(removed(members, { replicas: 3, domains: ["fsn1", "nbg1"] })).toEqual([unready, members.at(-1)]);
});

test("the member that the autoscaler marked goes even while another is unready, and not before the size drops", () => {
  const members = [aMember({ marked: true }), aMember({ state: "unavailable" }), aMember()];

  expect(removed(members, { replicas: 3 })).toEqual([]);
  expect(removed(members, { replicas: 2 })).toEqual([members[0]]);
});

test("the surge of a rollout is no scale-down for a marked member", () => {
  const members = [
    aMember({ marked: true, outdated: true }),
    aMember({ outdated: true }),
    aMember({ state: "pending" }),
  ];

  expect(removed(members, { replicas: 2 })).toEqual([]);
});

test("old servers that all look unready are not all removed", () => {
  const members = several(10, { outdated: true, state: "unavailable" });

  expect(removed(members, { replicas: 10, maxUnavailable: 2 })).toHaveLength(2);
});

test("outdated members that have no server go at once", () => {
  expect(removed(several(5, { outdated: true, state: "pending" }), { replicas: 5 })).toHaveLength(5);
});

test("a new domain is filled by surge, unless rebalancing is off", () => {
  const [members, goal] = [several(4, { domain: "fsn1" }), aGoal({ replicas: 4, domains: ["fsn1", "nbg1"] })];

  expect(planPool(members, goal)).toMatchObject({ create: ["nbg1"], remove: [] });
  expect(planPool(members, { ...goal, rebalance: false })).toEqual({ create: [], remove: [], postponed: [] });
});

test.each([
  ["25%", "25%", 10, { maxSurge: 3, maxUnavailable: 2 }],
  [0, "10%", 3, { maxSurge: 0, maxUnavailable: 1 }],
  [1, 0, 3, { maxSurge: 1, maxUnavailable: 0 }],
])("maxSurge %s and maxUnavailable %s of %i", (maxSurge, maxUnavailable, replicas, bounds) => {
  expect(boundsOf({ maxSurge, maxUnavailable }, replicas)).toEqual(bounds);
});
