import { expect, test } from "vitest";
import { Allowance } from "./allowance.ts";

function emptyAllowance() {
  const time = { nowMs: 1e9 };
  const allowance = new Allowance({ now: () => time.nowMs }, { burst: 5, perHour: 360 });
  for (let spent = 0; spent < 5; spent += 1) allowance.spend();
  /** How many requests a piece of work gets to make before it has to wait. */
  const work = (urgent = false) => {
    const account = allowance.forWork({ urgent });
    for (let made = 0; ; made += 1) {
      try {
        account.spend();
      } catch {
        return made;
      }
    }
  };
  return { time, work };
}

test("one refill lets work of several requests finish", () => {
  const { time, work } = emptyAllowance();
  expect(work()).toBe(0);
  time.nowMs += 10_000;
  expect(work()).toBeGreaterThan(10);
  expect(work()).toBe(0);
});

test("urgent work goes ahead while other work waits", () => {
  const { work } = emptyAllowance();
  expect([work(), work(true) > 10, work(true)]).toEqual([0, true, 0]);
});

test("credit does not raise the hourly rate", () => {
  const { time, work } = emptyAllowance();
  const hour = () => {
    let made = 0;
    for (let second = 0; second < 3600; second += 1) {
      time.nowMs += 1000;
      made += work(true) + work();
    }
    return made;
  };
  expect(hour()).toBeLessThan(360 + 80);
  expect(Math.abs(hour() - 360)).toBeLessThan(15);
});
