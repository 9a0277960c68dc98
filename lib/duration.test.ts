import fc from "fast-check";
import { expect, test } from "vitest";
import { formatDuration, parseDuration } from "./duration.ts";

test.for(Object.entries({ 0: 0, "1h30m": 5_400_000, "1.5s": 1500, ".5m": 30_000, "-2ms": -2, "1000us": 1 }))(
  "reads %s",
  ([text, ms]) => {
    expect(parseDuration(text)).toBe(ms);
  },
);

test.for(["", "5", "s", "1d", "1 s", "1s ", "1e3s", "--1s", "1h-1m"])("refuses %j", (text) => {
  expect(parseDuration(text)).toBeUndefined();
});

test("reads what it writes", () => {
  const roundTrips = fc.property(fc.integer(), (ms) => Math.round(parseDuration(formatDuration(ms))) === ms);
  fc.assert(roundTrips, { seed: 1 });
  expect(formatDuration(5_400_000)).toBe("1h30m");
});
