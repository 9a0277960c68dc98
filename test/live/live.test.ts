// The live suite itself, run against a simulator that stands in for Hetzner.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startSimulator } from "../../simulator/index.ts";
import { aNetwork, aServer } from "../support/simulator-session.ts";
import { cleanUp } from "./clean-up.ts";
import { differences } from "./compare.ts";
import { runLifeCycle } from "./life-cycle.ts";
import { RUN_LABEL, Session } from "./session.ts";

/** A project that already holds a server and what another run made. */
async function aProject() {
  const simulator = await startSimulator({ bootMs: 200, actionMs: 40 });
  onTestFinished(() => simulator.close());
  const project = simulator.addProject();
  project.asUser("POST", "/servers", aServer("precious"));
  project.asUser("POST", "/networks", aNetwork("caphz-live-other", { labels: { [RUN_LABEL]: "other" } }));
  const start = (args, token = project.token) => {
    const env = { ...process.env, HCLOUD_ENDPOINT: simulator.url, HCLOUD_TOKEN: token };
    const child = spawn(process.execPath, [join(import.meta.dirname, "main.ts"), ...args], { env });
    onTestFinished(() => void child.kill("SIGKILL"));
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
    return { child, ended: once(child, "close").then(([code]) => ({ code, output })) };
  };
  return { simulator, project, start, before: project.leftovers() };
}

test("sends nothing without both a token and the opt-in", async () => {
  const { simulator, start } = await aProject();
  const results = await Promise.all([start([]).ended, start(["--accept-charges"], "").ended]);

  expect(results).toEqual([
    { code: 2, output: expect.stringContaining("--accept-charges") },
    { code: 2, output: expect.stringContaining("HCLOUD_TOKEN") },
  ]);
  expect(simulator.requests).toEqual([]);
});

test("finds no difference between two simulators, and leaves the project as it was", async () => {
  const { project, start, before } = await aProject();
  const { code, output } = await start(["--accept-charges"]).ended;

  expect(output).toMatch(/Nothing is left.\n(\d\d) of \1 observations made: 0 differences/);
  expect(output).not.toContain(project.token);
  expect([code, project.leftovers()]).toEqual([0, before]);
  expect(project.requestCounts()).toMatchObject({ "POST /servers": 1, "POST /load_balancers": 1 });
});

test("names an answer that differs, and takes the next type when one is sold out", async () => {
  const { simulator, project, start, before } = await aProject();
  project.faults.fail("POST /load_balancers/{id}/actions/add_service", { code: "conflict" });
  simulator.catalogue.sellOut("cx23");
  const { code, output } = await start(["--accept-charges"]).ended;

  expect(output).toMatch(/Add a service on a used port +409 conflict +412 source_port_already_used\n.*1 difference /);
  expect([code, project.leftovers()]).toEqual([1, before]);
});

test("cleans up after Ctrl-C, pressed twice, in the middle of a create", async () => {
  const { project, start, before } = await aProject();
  const create = project.faults.hold("POST /load_balancers");
  const deletion = project.faults.hold("DELETE /servers/{id}", { beforeEffect: true });
  const { child, ended } = start(["--accept-charges"]);
  for (const fault of [create, deletion]) {
    await fault.reached;
    child.kill("SIGINT");
    fault.clear();
  }

  expect(await ended).toEqual({ code: 2, output: expect.stringMatching(/Interrupted\nCleaning up\nNothing is left/) });
  expect(project.leftovers()).toEqual(before);
});

test("--clean-up removes what a killed run left", async () => {
  const { project, start, before } = await aProject();
  const create = project.faults.hold("POST /servers");
  const { child, ended } = start(["--accept-charges"]);
  await create.reached;
  child.kill("SIGKILL");
  const [, id] = /--clean-up (\w+)/.exec((await ended).output);
  expect(project.servers).toHaveLength(2);

  expect((await start(["--clean-up", id]).ended).code).toBe(0);
  expect(project.leftovers()).toEqual(before);
});

test("finds a server whose reply was lost and that lists show late, and names what it cannot delete", async () => {
  const { simulator, project, before } = await aProject();
  const session = new Session({ endpoint: simulator.url, token: project.token }, "run", new AbortController().signal);
  simulator.timing.listingMs = 500;
  project.faults.dropReply("POST /servers");
  await expect(runLifeCycle(session, { location: "fsn1", image: "debian-13" }, () => {})).rejects.toThrow(
    "could not be reached",
  );

  const outage = project.faults.fail("DELETE /ssh_keys/{id}", { times: Infinity });
  expect(await cleanUp(session, { settleMs: 600, giveUpMs: 0 })).toContainEqual(
    expect.stringMatching(/^\/ssh_keys\/\d+$/),
  );
  outage.clear();
  expect(await cleanUp(session, { settleMs: 600, giveUpMs: 30_000 })).toEqual([]);
  expect(project.leftovers()).toEqual(before);
});

test("a field that the API lacks or types otherwise is a difference, and one that it adds is none", () => {
  const seen = (reply) => ({ facts: new Map([["Read", "200"]]), replies: new Map([["Read", reply]]) });

  expect(
    differences(
      seen({ items: [{ id: "1", extra: 1, image: null }] }),
      seen({ items: [{ id: 1, name: "a", image: {} }] }),
    ),
  ).toEqual([
    { what: "Read: .items[].id", api: "string", simulator: "number" },
    { what: "Read: .items[].name", api: "absent", simulator: "string" },
  ]);
});
