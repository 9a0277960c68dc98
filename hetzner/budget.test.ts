import { expect, test } from "vitest";
import { ManualClock } from "../test/support/manual-clock.ts";
import { Budget } from "./budget.ts";

const { signal } = new AbortController();

/** A budget that has heard that `remaining` requests are left. Granted requests end at once, without a reply. */
async function aBudget(remaining, refused = false) {
  const clock = new ManualClock();
  const budget = new Budget(clock, () => 0);
  const startMs = clock.now();
  const granted = [];
  const ask = (priority, lane = "a") =>
    budget.acquire({ priority, lane, signal, patient: true }).then(() => {
      granted.push({ priority, lane, atMs: clock.now() - startMs });
      budget.settle();
    });
  await budget.acquire({ priority: "urgent", lane: "", signal });
  budget.settle({ limit: 3600, remaining, refused });
  return { clock, budget, granted, ask };
}

test("lets one request go ahead alone until the bucket is known", async () => {
  const clock = new ManualClock();
  const budget = new Budget(clock, () => 0);
  let granted = 0;
  for (let count = 0; count < 10; count++)
    void budget.acquire({ priority: "create", lane: "a", signal }).then(() => granted++);
  await clock.advance();
  expect(granted).toBe(1);
  budget.settle({ limit: 3600, remaining: 3000, refused: false });
  await clock.advance();
  expect(granted).toBe(10);
});

test("spends down to the reserve at once, and from there at half the refill rate", async () => {
  const { clock, budget, granted, ask } = await aBudget(20);
  for (let count = 0; count < 100; count++) void ask("create");
  await clock.advance(59_000);
  expect(granted).toHaveLength(30);
  expect(budget.remaining).toBeCloseTo(20 + 59 - 30);

  const rich = await aBudget(400);
  for (let count = 0; count < 100; count++) void rich.ask("create");
  await rich.clock.advance();
  expect(rich.granted).toHaveLength(41);
});

test("keeps half of the reserve open to urgent work", async () => {
  const { clock, granted, ask } = await aBudget(300);
  for (let count = 0; count < 10; count++) void Promise.all([ask("create"), ask("urgent")]);
  await clock.advance();
  expect(granted.filter(({ priority }) => priority === "urgent")).toHaveLength(10);
  expect(granted.filter(({ priority }) => priority === "create")).toHaveLength(1);
});

test("after a 429 resumes within seconds, by priority, with clusters taking turns", async () => {
  const { clock, granted, ask } = await aBudget(0, true);
  void Promise.all([ask("create", "big"), ask("create", "big"), ask("create", "small"), ask("urgent", "other")]);
  await clock.advance(7500);
  expect(granted.map(({ lane, atMs }) => [lane, atMs])).toEqual([
    ["other", 1000],
    ["big", 3000],
    ["small", 5000],
    ["big", 7000],
  ]);
});

test("starves no priority", async () => {
  const { clock, granted, ask } = await aBudget(0, true);
  void ask("background");
  for (let second = 0; second < 40; second += 2) {
    void ask("urgent");
    await clock.advance(2000);
  }
  expect(granted.map(({ priority }) => priority)).toContain("background");
});

test("sends a reconciler away rather than hold its worker", async () => {
  const { clock, budget, ask } = await aBudget(0, true);
  for (let count = 0; count < 10; count++) void ask("urgent");
  const refusal = budget.acquire({ priority: "create", lane: "a", signal }).catch((error) => error);
  await clock.advance(5000);
  expect(await refusal).toMatchObject({ code: "budget_exhausted", retryAfterMs: expect.any(Number) });
});

test("books bulk work in turns, a line for each cluster, and says how long the wait is", async () => {
  const { clock, budget } = await aBudget(0, true);
  const turn = (ticket, lane, priority = "create") => {
    try {
      return budget.takeTurn(ticket, { priority, lane, signal }) ?? "now";
    } catch (error) {
      return error.message;
    }
  };
  const big = Array.from({ length: 100 }, (_, index) => turn(`big-${index}`, "big"));
  expect(big.filter((each) => each === "now")).toHaveLength(1);
  expect(big[99]).toContain("about 4 minutes");
  expect([turn("small-0", "small"), turn("control-plane", "big", "urgent")]).toEqual(["now", "now"]);
  await clock.advance(2000);
  expect([turn("big-1", "big"), turn("big-2", "big")]).toEqual(["now", expect.stringContaining("under a minute")]);
});
