import { expect } from "vitest";
import { describeFailure, runSeed } from "../faults/run.ts";
import { scheduleOf } from "../faults/schedule.ts";
import { Stage } from "../faults/stage.ts";
import { test } from "../support/fixtures.ts";

const SEEDS = [1, 5, 6, 8, 43];

test("the quick seeds hold every kind of step but the API server's restart", () => {
  const kindsIn = (seeds) => new Set(seeds.flatMap((seed) => scheduleOf(seed).map((step) => step.do)));
  const all = kindsIn(Array.from({ length: 200 }, (_, index) => index + 1));

  expect([...all.difference(kindsIn(SEEDS))]).toEqual(["restart API server"]);
  expect(scheduleOf(7)).toEqual(scheduleOf(7));
});

test("the quick seeds converge and leak nothing", { timeout: 400_000 }, async ({ management }) => {
  const stage = new Stage(management);

  const results = await Promise.all(SEEDS.map((seed) => runSeed(stage, seed)));

  const failures = results.filter(({ problems }) => problems.length > 0).map(describeFailure);
  expect(failures.join("\n\n")).toBe("");
});
