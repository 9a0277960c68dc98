import { expect, test } from "vitest";
import { capacityOf } from "./capacity.ts";

test.for([
  ["cpx22", 4, 3814],
  ["cx33", 8, 7751],
])("promises no more memory than Pods get on a real %s, and not much less", ([name, memory, reportedMiB]) => {
  const { capacity } = capacityOf([{ name, cores: 2, memory, disk: 80, architecture: "x86" }]);
  const promisedMiB = Number(/^(\d+)Mi$/.exec(capacity.memory)?.[1]);
  const allocatableMiB = reportedMiB - 100;

  expect(promisedMiB).toBeLessThanOrEqual(allocatableMiB);
  expect(promisedMiB).toBeGreaterThan(allocatableMiB * 0.95);
});
