import { expect, test } from "vitest";
import { matchesSelector } from "./label-selector.ts";

test.for([
  ["team", "In", true],
  ["absent", "In", false],
  ["team", "NotIn", false],
  ["absent", "NotIn", true],
  ["team", "Exists", true],
  ["constructor", "Exists", false],
  ["team", "DoesNotExist", false],
  ["team", "Misspelt", false],
])("%s %s gives %s", ([key, operator, matches]) => {
  expect(matchesSelector({ matchExpressions: [{ key, operator, values: ["a"] }] }, { team: "a" })).toBe(matches);
});

test("every label must match, and an empty selector matches all", () => {
  expect(matchesSelector({ matchLabels: { a: "1", b: "" } }, { a: "1" })).toBe(false);
  expect(matchesSelector({ matchLabels: { a: "1", b: "" } }, { a: "1", b: "" })).toBe(true);
  expect(matchesSelector({})).toBe(true);
});
