import { expect, test } from "vitest";
import { isConditionTrue, removeCondition, setCondition } from "./conditions.ts";

test("the transition time moves only with the status, and the list keeps its order", () => {
  const first = Object.freeze(setCondition(undefined, { type: "Ready", status: "False", reason: "A" }, 1500));
  const two = setCondition(first, { type: "Paused", status: "False", reason: "NotPaused" }, 2000);
  const reworded = setCondition(two, { type: "Ready", status: "False", reason: "B", message: "m" }, 5000);
  const flipped = setCondition(reworded, { type: "Ready", status: "True", reason: "C" }, 9000);

  expect(first[0]).toStrictEqual({
    type: "Ready",
    status: "False",
    reason: "A",
    message: "",
    lastTransitionTime: "1970-01-01T00:00:01Z",
  });
  expect(reworded[0]).toMatchObject({ reason: "B", lastTransitionTime: "1970-01-01T00:00:01Z" });
  expect(flipped[0].lastTransitionTime).toBe("1970-01-01T00:00:09Z");
  expect([reworded, flipped].map((list) => isConditionTrue(list, "Ready"))).toEqual([false, true]);
  expect(removeCondition(flipped, "Ready")).toEqual([two[1]]);
});
