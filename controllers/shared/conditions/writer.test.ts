import { expect, test } from "vitest";
import { ready, stalled, waiting } from "../../../runtime/index.ts";
import { ConditionWriter, sourceOf } from "./writer.ts";

/** Plays one reconcile for each function on the same status, and gives its conditions by type. */
function after(...reconciles) {
  const status = {};
  for (const reconcile of reconciles) reconcile(new ConditionWriter(status, { wallTime: () => 0 }, 1));
  return Object.fromEntries(
    status.conditions.map((each) => [each.type, `${each.status} ${each.reason} ${each.message}`]),
  );
}

const healthy = (writer) => writer.conclude(ready());
const starting = (writer) => writer.conclude({ ...waiting("ServerStarting", "Soon."), condition: "ServerRunning" });
const stopped = (writer) => writer.conclude({ ...stalled("ServerStopped", "Off."), condition: "ServerRunning" });
const blind = (writer) => writer.conclude({ ...waiting("APIUnreachable", "No reply."), transient: true });

test("work that ends by itself is Reconciling, and Ready names where it stands", () => {
  expect(after(starting)).toEqual({
    Ready: "False ServerStarting ServerRunning: Soon.",
    Reconciling: "True ServerStarting ServerRunning: Soon.",
    ServerRunning: "False ServerStarting Soon.",
  });
});

test("what needs a person is Stalled, and no longer Reconciling", () => {
  expect(after(starting, stopped)).toEqual({
    Ready: "False ServerStopped ServerRunning: Off.",
    Stalled: "True ServerStopped ServerRunning: Off.",
    ServerRunning: "False ServerStopped Off.",
  });
});

test("a healed object keeps nothing of its trouble", () => {
  expect(after(stopped, healthy)).toEqual({ Ready: "True Ready " });
});

test("a failure to see leaves a ready object ready", () => {
  expect(after(healthy, blind)).toEqual(after(healthy));
});

test("a warning that needs a person makes a ready object Stalled, also while nothing can be seen", () => {
  const warned = (writer) => {
    writer.report("ServerUpToDate", stalled("FirewallNotFound", "Gone."));
    healthy(writer);
  };

  expect(after(warned, blind)).toEqual({
    Ready: "True Ready ",
    ServerUpToDate: "False FirewallNotFound Gone.",
    Stalled: "True FirewallNotFound ServerUpToDate: Gone.",
  });
});

test("only the name of a condition is taken off a message", () => {
  expect(sourceOf("NetworkReady: Gone: really.")).toEqual({ condition: "NetworkReady", message: "Gone: really." });
  expect(sourceOf("Note: Gone.")).toEqual({ condition: undefined, message: "Note: Gone." });
});
