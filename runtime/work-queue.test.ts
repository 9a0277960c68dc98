import { expect, test } from "vitest";
import { ManualClock } from "../test/support/manual-clock.ts";
import { WorkQueue } from "./work-queue.ts";

function drain(queue) {
  const keys = [];
  for (let item = queue.take(); item; item = queue.take()) keys.push(item.key);
  for (const key of keys) queue.done(key);
  return keys;
}

test("a key waits once, and one added during its work comes again afterwards", () => {
  const queue = new WorkQueue({ clock: new ManualClock() });
  queue.add("a");
  queue.add("a");
  expect(queue.take().key).toBe("a");
  queue.add("a");
  expect(queue.take()).toBeUndefined();
  queue.done("a");
  expect(drain(queue)).toEqual(["a"]);
  expect(drain(queue)).toEqual([]);
});

test("the earliest delay wins, and fires once", async () => {
  const clock = new ManualClock();
  const queue = new WorkQueue({ clock });
  for (const delayMs of [500, 100, 300]) queue.addAfter("a", delayMs);
  await clock.advance(99);
  expect(drain(queue)).toEqual([]);
  await clock.advance(1);
  expect(drain(queue)).toEqual(["a"]);
  expect(clock.pendingTimers).toBe(0);
});

test("retries double up to the cap, less jitter, for each key alone and until it is forgotten", () => {
  const backoff = { baseMs: 100, maxMs: 400, jitter: 0.5, random: () => 0.2 };
  const queue = new WorkQueue({ clock: new ManualClock(), backoff });
  expect(["a", "a", "b", "a", "a"].map((key) => queue.retry(key))).toEqual([90, 180, 90, 360, 360]);
  queue.forget("a");
  expect(queue.retry("a")).toBe(90);
});

test("higher priorities go first, and lanes take turns", () => {
  const priority = (key) => (key.endsWith("cp") ? 1 : 0);
  const queue = new WorkQueue({ clock: new ManualClock(), priority, lane: (key) => key.split("/")[0] });
  for (let i = 0; i < 1000; i++) queue.add(`big/${i}`);
  for (const key of ["small/0", "small/1", "other/cp"]) queue.add(key);
  const order = drain(queue);
  expect(order.slice(0, 6)).toEqual(["other/cp", "big/0", "small/0", "big/1", "small/1", "big/2"]);
  expect(order).toHaveLength(1003);
});

test("a waiting key moves up when its priority rises, and still runs once", () => {
  let urgent;
  const queue = new WorkQueue({ clock: new ManualClock(), priority: (key) => Number(key === urgent) });
  queue.add("a");
  queue.add("b");
  urgent = "b";
  queue.add("b");
  expect(drain(queue)).toEqual(["b", "a"]);
});
