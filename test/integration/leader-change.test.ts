import { expect } from "vitest";
import { allReady, BARE_CLUSTER, eventually, test } from "../support/scenario/index.ts";

test.override({ clockSpeed: 1, simulatorOptions: { bootMs: 1500, actionMs: 100 } });

const flags = [
  "--leader-elect",
  "--leader-elect-lease-duration=8s",
  "--leader-elect-renew-deadline=7s",
  "--leader-elect-retry-period=500ms",
];

async function leads({ metricsUrl }) {
  return /^leader_election_master_status\S* 1$/m.test(await (await fetch(metricsUrl)).text());
}

test("killing the leader of two replicas in a scale-up ends with one server per machine", async ({
  aCluster,
  spawnManager,
  project,
}) => {
  const replicas = await Promise.all([spawnManager({ flags }), spawnManager({ flags })]);
  const cluster = await (await aCluster({ spec: BARE_CLUSTER })).provisioned();
  const leading = await Promise.all(replicas.map(leads));
  expect(leading.filter(Boolean)).toHaveLength(1);

  // Three creates are answered. Those that follow take effect, and the leader never hears of it.
  const unanswered = project.faults.hold("POST /servers", { times: Infinity, when: () => project.servers.length >= 3 });
  const machines = await cluster.addMachines("worker", 20);
  await unanswered.reached;
  const leader = replicas[leading.indexOf(true)];
  process.kill(leader.pid, "SIGKILL");
  await eventually(() => !leader.isRunning());
  unanswered.clear();
  expect(project.servers.length).toBeGreaterThan(3);
  expect(project.servers.length).toBeLessThan(20);

  await eventually(() => leads(replicas[leading.indexOf(false)]));
  const objects = await allReady(machines);
  const byName = Object.fromEntries(objects.map(({ metadata, spec }) => [metadata.name, spec.providerID]));
  expect(project.servers).toHaveLength(20);
  expect(Object.fromEntries(project.servers.map(({ name, id }) => [name, `hcloud://${id}`]))).toEqual(byName);
  expect(project.writes().map(({ status }) => status)).not.toContain(409);
});
