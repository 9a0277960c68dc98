import { describe, expect } from "vitest";
import { ManualClock } from "../test/support/manual-clock.ts";
import { test } from "../test/support/project-client.ts";
import { Allowance } from "./allowance.ts";
import { Budget } from "./budget.ts";
import { SharedRead } from "./shared-read.ts";

describe.for([
  ["GET /servers", (project, caller) => project.servers.load(caller)],
  ["GET /server_types", (project, caller) => project.catalogue.serverTypes(caller)],
  ["GET /images", (project, caller) => project.catalogue.images({ name: "debian-13" }, caller)],
  ["GET /pricing", (project, caller) => project.catalogue.pricing(caller)],
])("a shared %s", ([route, read]) => {
  test("outlives the caller that began it", async ({ world: { cloud, open, caller } }) => {
    const [project, stop, held] = [open({ clock: new ManualClock() }), new AbortController(), cloud.faults.hold(route)];
    const first = read(project, { ...caller, signal: stop.signal });
    const second = read(project, caller);
    await held.reached;

    stop.abort(new Error("stopped"));
    await expect(first).rejects.toThrow("stopped");
    held.clear();

    await second;
    expect([cloud.requests.length, project.health]).toEqual([1, "ok"]);
  });

  test("is not refused because another caller's allowance is spent", async ({ world: { open, caller } }) => {
    const [project, allowance] = [open(), new Allowance(new ManualClock(), { burst: 1, perHour: 1 })];
    allowance.spend();

    const outcomes = await Promise.allSettled([
      read(project, { ...caller, patient: false, allowance }),
      read(project, caller),
    ]);

    expect(outcomes).toMatchObject([{ reason: { code: "budget_exhausted" } }, { status: "fulfilled" }]);
  });
});

test("each page of a shared list is charged to the caller that began it", async ({ world: { open, fill, caller } }) => {
  fill(51);
  let spent = 0;
  await open({ clock: new ManualClock() }).servers.load({ ...caller, allowance: { spend: () => spent++ } });
  expect(spent).toBe(2);
});

test("a shared read is as urgent and as patient as any of its callers", async ({ signal }) => {
  const clock = new ManualClock();
  const budget = new Budget(clock, () => 0);
  const as = (priority, patient) => ({ priority, lane: "", signal, patient });
  await budget.acquire(as("urgent"));
  budget.settle({ limit: 3600, remaining: 0, refused: true });
  const order = [];
  const take = (name) => (caller) => budget.acquire(caller).then(() => order.push(name));
  for (const name of ["urgent 1", "urgent 2", "urgent 3"]) void take(name)(as("urgent", true));
  void take("create")(as("create", true));

  const shared = new SharedRead(signal, as("background", false), take("shared"));
  const waiting = shared.wait(as("urgent", true));
  await clock.advance(10_000);

  await waiting;
  expect(order.slice(3)).toEqual(["shared", "create"]);
});
