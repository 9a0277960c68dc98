import { expect, test } from "vitest";
import { ManualClock } from "../test/support/manual-clock.ts";
import { createLogger, EventRecorder, KubeError } from "./index.ts";

const object = (name) => ({ kind: "Thing", metadata: { namespace: "ns", name } });

function recorder(failure = () => undefined) {
  const [clock, writes] = [new ManualClock(), []];
  const write = async (verb, count) => {
    writes.push(`${verb} ${count}`);
    if (failure(verb)) throw failure(verb);
  };
  const kube = {
    create: (_, event) => write("create", event.count),
    mergePatch: (_, __, patch) => write("patch", patch.count),
  };
  return { clock, writes, events: new EventRecorder({ kube, clock, logger: createLogger({ level: "silent" }) }) };
}

test("repeats are counted on one Event, which is made again when it has expired", async () => {
  const { clock, writes, events } = recorder((verb) => verb === "patch" && new KubeError(404, "NotFound", ""));
  for (let minute = 0; minute <= 5; minute++) {
    events.warning(object("a"), "Stuck", "same");
    await clock.advance(60_000);
  }
  expect(writes).toEqual(["create 1", "patch 6", "create 6"]);
});

test("a new warning goes out at once, however long others have stood", async () => {
  const { clock, writes, events } = recorder();
  for (let round = 0; round < 40; round++) {
    await clock.advance(5 * 60_000);
    for (const message of ["one", "two", "three"]) events.warning(object("a"), "Stuck", message);
  }
  await events.flush();
  writes.length = 0;
  events.warning(object("a"), "Stuck", "new");
  await events.flush();
  expect(writes).toEqual(["create 1"]);
});

test("a noisy object is limited without silencing another, and failed writes throw nothing", async () => {
  const { writes, events } = recorder(() => new KubeError(500, "InternalError", ""));
  for (let i = 0; i < 100; i++) events.normal(object("noisy"), "Step", `${i}`);
  events.normal(object("quiet"), "Step", "");
  await events.flush();
  expect(writes).toHaveLength(26);
});

test("Events that outrun the API server are dropped", async () => {
  const { writes, events } = recorder();
  for (let i = 0; i < 3000; i++) events.normal(object(`o${i}`), "Step", "");
  await events.flush();
  expect(writes).toHaveLength(2048 + 4);
});
