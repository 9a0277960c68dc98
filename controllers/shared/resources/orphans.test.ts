import { expect, test } from "vitest";
import { confirmCommand, CONFIRMED_ANNOTATION, isLargeShare, unconfirmed } from "./orphans.ts";

test.for([
  [1, 1, false],
  [2, 8, false],
  [2, 7, true],
  [10, 1000, false],
  [11, 1000, true],
])("%i orphans among %i are a large share: %s", ([orphans, total, large]) => {
  expect(isLargeShare(orphans, total)).toBe(large);
});

test("a confirmation covers what it was given for, and nothing newer", () => {
  const [first, second, later] = ["10:00:00", "11:00:00", "11:00:01"].map((time) => ({
    created: `2026-01-01T${time}+00:00`,
  }));
  const annotated = (value) => ({ metadata: { name: "prod", annotations: { [CONFIRMED_ANNOTATION]: value } } });
  const value = confirmCommand(annotated(""), [second, first]).split("=").at(-1);

  expect(unconfirmed(annotated(value), [first, second, later])).toEqual([later]);
  for (const text of ["", "true", "1", "9999"]) expect(unconfirmed(annotated(text), [first])).toEqual([first]);
});
