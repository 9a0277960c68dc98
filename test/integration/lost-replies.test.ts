import { describe, expect } from "vitest";
import {
  BARE_CLUSTER,
  becomes,
  eventually,
  firewallsOn,
  FULL_CLUSTER,
  sent,
  serverNamed,
  test,
} from "../support/scenario/index.ts";

const KINDS = ["servers", "load_balancers", "networks", "firewalls", "placement_groups"];
const census = (project) =>
  [project.servers, project.loadBalancers, project.networks, project.firewalls, project.placementGroups].map(
    (list) => list.length,
  );

test.override({ clockSpeed: 40 });

/** Resolves to a machine whose server exists, and whose manager died before it heard so. */
async function crashDuringCreate({ aCluster, startManager, project }) {
  const first = await startManager();
  const cluster = await (await aCluster({ spec: BARE_CLUSTER })).provisioned();
  const held = project.faults.hold("POST /servers");
  const machine = await cluster.addMachine("worker");
  await held.reached;
  await first.kill();
  held.clear();
  return machine;
}

describe.concurrent("a create whose outcome is unknown", () => {
  test.for([
    ["dropReply", 0],
    ["gatewayTimeout", 0],
    ["dropReply", 25_000],
  ])(
    "leaves one of each kind after %s, with lists %i ms late",
    async ([fault, listingMs], { aCluster, manager: _manager, project, simulator }) => {
      simulator.timing.listingMs = listingMs;
      const faults = KINDS.map((kind) => project.faults[fault](`POST /${kind}`));
      const cluster = await (await aCluster({ spec: FULL_CLUSTER })).provisioned();
      const machine = await cluster.addMachine("worker", { spec: { placementGroupName: "spread" } });

      expect((await machine.ready()).spec.providerID).toBe(`hcloud://${serverNamed(project, "worker").id}`);
      expect(faults.map(({ hits }) => hits)).toEqual([1, 1, 1, 1, 1]);
      expect(census(project)).toEqual([1, 1, 1, 1, 1]);
      expect(project.refusedCreates().filter(({ status }) => status === 409).length).toBeLessThanOrEqual(
        listingMs ? 15 : 0,
      );
      await cluster.remove();
      expect(project.leftovers()).toEqual([]);
    },
  );

  test("deletes a server that is not listed yet when its machine goes", async ({
    aCluster,
    manager: _manager,
    project,
    simulator,
  }) => {
    const cluster = await (await aCluster({ spec: BARE_CLUSTER })).provisioned();
    simulator.timing.listingMs = 25_000;
    const lost = project.faults.dropReply("POST /servers");
    const machine = await cluster.addMachine("worker");
    await lost.reached;
    await machine.remove();
    expect(project.servers).toEqual([]);
  });

  test("adopts the server after a crash that followed its create", async ({ aCluster, startManager, project }) => {
    const machine = await crashDuringCreate({ aCluster, startManager, project });
    expect((await machine.get()).status?.serverID).toBeUndefined();

    await startManager();
    expect((await machine.ready()).spec.providerID).toBe(`hcloud://${serverNamed(project, "worker").id}`);
    expect(sent(project, "POST /servers")).toBe(1);
  });

  test("deletes the unrecorded server of a machine that was deleted before the restart", async ({
    aCluster,
    startManager,
    project,
  }) => {
    const machine = await crashDuringCreate({ aCluster, startManager, project });
    await machine.delete();
    expect(project.servers).toHaveLength(1);

    await startManager();
    await machine.gone();
    expect(project.servers).toEqual([]);
    expect(sent(project, "POST /servers")).toBe(1);
  });
});

describe.concurrent("an action that fails after a create", () => {
  const spec = { ...BARE_CLUSTER, hcloudNetwork: { enabled: true }, firewalls: FULL_CLUSTER.firewalls };

  test.for([
    { action: "create_server", creates: 2 },
    { action: "create_server", creates: 2, vanishes: true },
    { action: "start_server", creates: 1 },
    { action: "attach_to_network", creates: 1 },
    { action: "apply_firewall", creates: 1 },
  ])(
    "provisions only a whole server when $action fails (vanishes: $vanishes)",
    async ({ action, creates, vanishes }, { aCluster, manager: _manager, project, simulator }) => {
      simulator.switches.failedCreateLeavesServer = !vanishes;
      const cluster = await (await aCluster({ spec })).provisioned();
      const fault = project.faults.failAction(action);
      const machine = await cluster.addMachine("worker");
      await eventually(async () => Boolean((await machine.get()).spec.providerID));

      expect(fault.hits).toBe(1);
      expect(project.servers.map((server) => [server.status, server.private_net.length])).toEqual([["running", 1]]);
      expect(firewallsOn(project, "worker")).toHaveLength(1);
      expect(sent(project, "POST /servers") - project.refusedCreates().length).toBe(creates);
      await machine.ready();
    },
  );

  test("removes a server that stays off, and creates another after a pause", async ({
    aCluster,
    manager: _manager,
    project,
    eventOf,
  }) => {
    const cluster = await (await aCluster({ spec })).provisioned();
    const fault = project.faults.failAction("start_server", { times: Infinity, code: "canceled" });
    const machine = await cluster.addMachine("worker");
    expect(await eventOf("ServerFailedToStart")).toMatch(/never booted.*start_server failed with canceled/);
    expect((await machine.get()).spec.providerID).toBeUndefined();
    fault.clear();

    await machine.ready();
    expect(project.servers.map(({ status }) => status)).toEqual(["running"]);
    const removal = project.writes().findLast(({ method }) => method === "DELETE");
    const create = project.writes().findLast(({ route }) => route === "/servers");
    expect(create.time - removal.time).toBeGreaterThanOrEqual(15_000);
  });

  test("says so while a running server lacks its network, and keeps it", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const cluster = await (await aCluster({ spec })).provisioned();
    const fault = project.faults.failAction("attach_to_network", { times: Infinity });
    const machine = await cluster.addMachine("worker");
    expect((await machine.reaches("ServerFailedToStart")).message).toMatch(/without its private network/);
    expect((await machine.get()).spec.providerID).toBeUndefined();
    fault.clear();
    await machine.ready();
    expect(sent(project, "POST /servers")).toBe(1);
  });

  test("replaces a load balancer that never got its address", async ({ aCluster, manager: _manager, project }) => {
    project.faults.failAction("create_load_balancer");
    const cluster = await aCluster();
    await eventually(() => sent(project, "POST /load_balancers") === 2, { timeoutMs: 60_000 });
    const { spec: filled } = await cluster.ready();
    await becomes(
      () => project.loadBalancers.map((each) => each.public_net.ipv4.ip),
      [filled.controlPlaneEndpoint.host],
    );
  });
});
