// The live suite's cluster, where it goes wrong. No server boots here: `npm run test:nodes -- --live-suite` has that.
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startSimulator } from "../../simulator/index.ts";
import { startProcess } from "../support/process.ts";
import { aServer } from "../support/simulator-session.ts";

test("the live suite states its cluster's price first, and deletes that cluster alone when it stops early", async () => {
  const simulator = await startSimulator({ bootMs: 200, actionMs: 40 });
  onTestFinished(() => simulator.close());
  const project = simulator.addProject();
  project.asUser("POST", "/servers", aServer("precious"));
  const before = project.leftovers();
  const [firstWrite, create] = [project.faults.hold("POST /ssh_keys"), project.faults.hold("POST /servers")];
  const args = [join(import.meta.dirname, "../live/main.ts"), "--accept-charges", "--cluster"];
  const env = { HCLOUD_ENDPOINT: simulator.url, HCLOUD_TOKEN: project.token };
  const suite = startProcess(process.execPath, args, { name: "live-suite", env });
  onTestFinished(() => void suite.stop());

  await firstWrite.reached;
  expect(suite.logs()).toMatch(/^Two cpx22 with IPv4 addresses and two lb11 cost 0\.\d{4} EUR net for each hour/m);
  expect(project.leftovers()).toHaveLength(before.length + 1);
  firstWrite.clear();
  await create.reached;
  expect([project.servers.length, project.loadBalancers.length]).toEqual([2, 1]);

  expect(await suite.stop("SIGINT")).toBe(2);
  expect(suite.logs()).toMatch(/Stopped early. Interrupted\nCleaning up\nNothing is left/);
  expect(suite.logs()).not.toContain(project.token);
  expect(project.leftovers()).toEqual(before);
});
