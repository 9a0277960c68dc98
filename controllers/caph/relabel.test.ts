import { expect, onTestFinished, test } from "vitest";
import { Project } from "../../hetzner/project.ts";
import { systemClock as clock } from "../../lib/clock.ts";
import { startSimulator } from "../../simulator/index.ts";
import { aServer } from "../../test/support/simulator-session.ts";
import { relabel } from "./relabel.ts";

test("keeps a label that was set since an old list, for one request per batch", async () => {
  const simulator = await startSimulator({ clock });
  const cloud = simulator.addProject();
  const project = new Project({ token: cloud.token, endpoint: simulator.url, userAgent: "test", clock });
  onTestFinished(() => (project.close(), simulator.close()));
  const listed = ["a", "b", "c"].map(
    (name) => cloud.asUser("POST", "/servers", aServer(name, { labels: { "machine.caph-name": name } })).server,
  );
  cloud.asUser("PUT", `/servers/${listed[1].id}`, { labels: { ...listed[1].labels, team: "red" } });
  const changes = listed.map((resource) => ({ kind: "servers", resource, change: (old) => ({ ...old, new: "" }) }));
  const caller = { priority: "create", lane: "", signal: new AbortController().signal };

  await relabel({ project, caller, clock }, changes, clock.now() - 120_000);

  expect(cloud.servers[1].labels).toEqual({ "machine.caph-name": "b", team: "red", new: "" });
  expect(cloud.requestCounts()).toEqual({ "GET /servers": 1, "PUT /servers/{id}": 3 });
});
