import { expect, onTestFinished, test } from "vitest";
import { whenAborted } from "../lib/clock.ts";
import { ManualClock } from "../test/support/manual-clock.ts";
import { createLogger, KubeError, Registry } from "./index.ts";
import { LeaderElection } from "./leader-election.ts";
import { runAsLeader } from "./leadership.ts";

const logger = createLogger({ level: "silent" });
const timing = { leaseDurationMs: 15_000, renewDeadlineMs: 10_000, retryPeriodMs: 2000 };

function election() {
  const world = { clock: new ManualClock(), lease: undefined, version: 0 };
  world.join = (identity, work = whenAborted) => {
    const [stop, kill] = [new AbortController(), new AbortController()];
    const replica = { cutOff: false, stop, kill, mayWrite: () => false };
    const get = async () => (replica.cutOff ? Promise.reject(new KubeError(0, "Timeout", "")) : world.lease);
    const write = async (_, { metadata, spec }) => {
      await get();
      if (world.lease?.metadata.resourceVersion !== metadata.resourceVersion) throw new KubeError(409, "Conflict", "");
      world.lease = { metadata: { ...metadata, resourceVersion: `${++world.version}` }, spec };
    };
    const options = { kube: { get, create: write, update: write }, lease: { namespace: "ns", name: "l" }, ...timing };
    const election = new LeaderElection({ ...options, identity, logger, registry: new Registry(), clock: world.clock });
    replica.done = runAsLeader(
      { election, logger, stop: stop.signal, kill: kill.signal, graceMs: 50 },
      (signal, mayWrite) => {
        replica.mayWrite = mayWrite;
        return work(signal);
      },
    ).then(
      () => (replica.end = "stopped"),
      (error) => (replica.end = error.message),
    );
    onTestFinished(() => kill.abort());
    return replica;
  };
  return world;
}

async function leaderAndStandby(work) {
  const world = election();
  const [a, b] = [world.join("a", work), world.join("b")];
  await world.clock.advance(60_000);
  expect([a.mayWrite(), b.mayWrite()]).toEqual([true, false]);
  return { world, clock: world.clock, a, b };
}

test("a leader that is cut off stops writing well before the standby starts", async () => {
  const { world, clock, a, b } = await leaderAndStandby();
  a.cutOff = true;
  await clock.advance(9999);
  expect(a.mayWrite()).toBe(true);
  await clock.advance(1);
  expect(a.mayWrite()).toBe(false);
  expect(a.end).toContain("Lost the Lease ns/l");
  await clock.advance(4999);
  expect(b.mayWrite()).toBe(false);
  await clock.advance(5000);
  expect(b.mayWrite()).toBe(true);
  expect(world.lease.spec).toMatchObject({ holderIdentity: "b", leaseTransitions: 1 });
});

test("a short outage does not end the term", async () => {
  const { clock, a } = await leaderAndStandby();
  a.cutOff = true;
  await clock.advance(7000);
  a.cutOff = false;
  await clock.advance(30_000);
  expect(a.mayWrite()).toBe(true);
});

test("a process that was frozen may not write, even before its timers run, and does not resume", async () => {
  const { clock, a } = await leaderAndStandby();
  clock.skip(10_000);
  expect(a.mayWrite()).toBe(false);
  await clock.advance();
  expect(a.end).toContain("Lost the Lease");
});

test("a leader that finds another holder gives up at once", async () => {
  const { world, clock, a } = await leaderAndStandby();
  world.lease = { ...world.lease, spec: { holderIdentity: "c" } };
  await clock.advance(2000);
  expect(a.end).toContain("Lost the Lease");
});

test("a standby waits out the term of a Lease that was deleted", async () => {
  const { world, clock, a, b } = await leaderAndStandby();
  a.cutOff = true;
  world.lease = undefined;
  await clock.advance(10_000);
  expect(b.mayWrite()).toBe(false);
  await clock.advance(10_000);
  expect(b.mayWrite()).toBe(true);
});

test("an orderly stop hands over at the next attempt", async () => {
  const { clock, a, b } = await leaderAndStandby();
  a.stop.abort();
  await clock.advance(2400);
  expect([a.end, a.mayWrite(), b.mayWrite()]).toEqual(["stopped", false, true]);
});

test.for(["stop", "kill"])("the Lease is kept when work ignores a %s", async (how) => {
  const { world, a } = await leaderAndStandby(() => new Promise(() => undefined));
  a[how].abort();
  expect(await a.done).toMatch(how === "stop" ? "did not stop" : "stopped");
  expect(a.mayWrite()).toBe(false);
  expect(world.lease.spec.holderIdentity).toBe("a");
});

test.for([-2, 2])("a date that moves by %i hours changes no leader", async (hours) => {
  const { clock, a, b } = await leaderAndStandby();
  clock.stepWallTime(hours * 3_600_000);
  await clock.advance(2000);
  expect([a.end, a.mayWrite(), b.mayWrite()]).toEqual([undefined, true, false]);
});

test("a leader whose machine was suspended writes nothing, and gives up if another has led meanwhile", async () => {
  const { world, clock, a, b } = await leaderAndStandby();
  b.cutOff = true;
  clock.stepWallTime(60_000);
  world.lease = { ...world.lease, spec: { holderIdentity: "" } };
  expect(a.mayWrite()).toBe(false);
  await clock.advance(2000);
  expect(a.end).toContain("Lost the Lease");
});
