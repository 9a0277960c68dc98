import { expect, onTestFinished, test } from "vitest";
import { whenAborted } from "../lib/clock.ts";
import { ManualClock } from "../test/support/manual-clock.ts";
import { Controller, createLogger, KubeError, Registry } from "./index.ts";

function start(reconcile, options = {}) {
  const { clock = new ManualClock(), registry = new Registry() } = options;
  const [calls, logs, abort] = [[], [], new AbortController()];
  const controller = new Controller({
    name: "thing",
    clock,
    registry,
    logger: createLogger({ output: { write: (line) => logs.push(line) } }),
    backoff: { baseMs: 100, maxMs: 1000, jitter: 0 },
    reconcile: (key, signal) => (calls.push(key), reconcile(key, signal)),
    ...options,
  });
  const running = controller.run(abort.signal);
  const stop = () => (abort.abort(), running);
  onTestFinished(stop);
  return { controller, clock, registry, calls, logs, stop };
}

test("an exception affects its key only, is retried with backoff, and is logged without its payload", async () => {
  const { controller, clock, calls, logs, registry } = start((key) => {
    if (key === "bad") throw Object.assign(new TypeError("boom"), { headers: { authorization: "s3cret" } });
    return Promise.resolve();
  });
  controller.enqueue("bad");
  controller.enqueue("good");
  await clock.advance(699);
  expect(calls).toEqual(["bad", "good", "bad", "bad"]);
  expect(logs).toHaveLength(3);
  expect(logs[0]).toContain("boom");
  expect(logs.join()).not.toContain("s3cret");
  const metrics = await registry.metrics();
  expect(metrics).toContain('controller_runtime_reconcile_total{controller="thing",result="error"} 3');
  expect(metrics).toContain('controller_runtime_reconcile_panics_total{controller="thing"} 3');
});

test("a conflict is retried without an error in the log", async () => {
  const { controller, clock, calls, logs } = start(() => Promise.reject(new KubeError(409, "Conflict", "stale")));
  controller.enqueue("a");
  await clock.advance(100);
  expect({ calls, logs }).toEqual({ calls: ["a", "a"], logs: [] });
});

test("requested delays and resyncs bring keys back", async () => {
  const resync = { periodMs: 250, keys: () => ["b"] };
  const { controller, clock, calls } = start(async (key) => (key === "a" ? { requeueAfterMs: 100 } : {}), { resync });
  controller.enqueue("a");
  await clock.advance(300);
  expect(calls).toEqual(["a", "a", "a", "b", "a"]);
});

test("an urgent key starts while all ordinary workers are stuck", async () => {
  const options = { concurrency: 2, urgentConcurrency: 1, priority: (key) => Number(key === "urgent") };
  const { controller, clock, calls } = start((_, signal) => whenAborted(signal), options);
  for (const key of ["a", "b", "c"]) controller.enqueue(key);
  await clock.advance();
  expect(calls).toEqual(["a", "b"]);
  controller.enqueue("urgent");
  await clock.advance();
  expect(calls).toEqual(["a", "b", "urgent"]);
});

test("controllers of one name share their metrics, and a stopped one leaves nothing behind", async () => {
  const [clock, registry] = [new ManualClock(), new Registry()];
  const options = { clock, registry, resync: { periodMs: 1000, keys: () => [] } };
  const both = [1, 2].map(() => start((_, signal) => whenAborted(signal), options));
  for (const { controller } of both) {
    controller.enqueue("a");
    controller.enqueue("b");
    controller.enqueueAfter("c", 5000);
  }
  await clock.advance();
  expect(await registry.metrics()).toContain('workqueue_depth{name="thing",controller="thing",priority="0"} 2');
  await both[0].stop();
  expect(await registry.metrics()).toContain('controller_runtime_active_workers{controller="thing"} 1');
  await both[1].stop();
  await clock.advance();
  expect(await registry.metrics()).not.toContain("controller_runtime_active_workers{");
  expect(clock.pendingTimers).toBe(0);
  expect(both.map(({ calls }) => calls)).toEqual([["a"], ["a"]]);
});
