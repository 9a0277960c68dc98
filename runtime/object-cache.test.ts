import fc from "fast-check";
import { expect, test } from "vitest";
import { ManualClock } from "../test/support/manual-clock.ts";
import { ObjectCache } from "./object-cache.ts";

// Versions that do not sort, since they are opaque.
const at = (step) => ({ metadata: { name: "a", resourceVersion: `v${(step * 7919) % 1009}` }, step });

test("the cache never goes back, never hides our last write, and ends at the latest version", async () => {
  const steps = fc.array(fc.constantFrom("write", "no-op write", "reply", "foreign write", "event"), { size: "+1" });
  const property = fc.asyncProperty(steps, async (schedule) => {
    const cache = new ObjectCache(new ManualClock(), { step: (object) => [`${object.step}`] });
    let [stored, delivered, floor, pending] = [0, 0, 0, undefined];
    cache.observe("a", at(0));
    for (const step of [...schedule, "reply", ...schedule.map(() => "event")]) {
      if (step === "foreign write") stored++;
      else if (step === "event" && delivered < stored) cache.observe("a", at(++delivered));
      else if (step.endsWith("write") && !pending) {
        const reply = Promise.withResolvers();
        pending = { reply, step: step === "write" ? ++stored : stored, tracked: cache.track("a", reply.promise) };
      } else if (step === "reply" && pending) {
        pending.reply.resolve(at(pending.step));
        await pending.tracked;
        [floor, pending] = [Math.max(floor, pending.step), undefined];
      }
      expect(cache.visible.get("a").step).toBe((floor = Math.max(floor, delivered)));
      expect(cache.keysByIndex("step", `${floor}`)).toEqual(["a"]);
      expect(cache.keysByIndex("step", `${floor - 1}`)).toEqual([]);
    }
    expect(floor).toBe(stored);
  });
  await fc.assert(property, { seed: 1 });
});

test("a late reply does not bring back a deleted object", async () => {
  const cache = new ObjectCache(new ManualClock(), {});
  cache.observe("a", at(0));
  const tracked = cache.track("a", Promise.resolve(at(1)));
  cache.observe("a", undefined);
  await tracked;
  expect(cache.visible.size).toBe(0);
});

test("a reply that the watch never repeats goes with a new list, or in time", async () => {
  const clock = new ManualClock();
  const cache = new ObjectCache(clock, {});
  for (const wait of [async () => cache.forgetWrites(), () => clock.advance(300_000)]) {
    await cache.track("a", Promise.resolve(at(1)));
    expect(cache.visible.size).toBe(1);
    await wait();
    expect(cache.visible.size).toBe(0);
  }
});
