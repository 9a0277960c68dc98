// Many machines that want the same thing at once.
import { describe, expect } from "vitest";
import { allReady, eventually, test } from "../support/scenario/index.ts";
import { TestPool } from "../support/scenario/pool.ts";

const MINUTE_MS = 60_000;

test.override({ clockSpeed: 30 });

test("ten machines fall back on one refusal, and pay no heed to the catalogue's flag", async ({
  manager: _manager,
  aCluster,
  project,
  simulator,
}) => {
  simulator.catalogue.sellOut("cx23");
  simulator.catalogue.setAvailable("cpx22", false);
  const cluster = await (await aCluster()).provisioned();

  const flagged = await cluster.addMachine("flagged", { spec: { type: "cpx22", fallbackTypes: ["cx33"] } });
  const machines = await allReady(await cluster.addMachines("w", 10, { spec: { fallbackTypes: ["cx33"] } }));

  for (const { status } of machines)
    expect(status).toMatchObject({
      serverType: "cx33",
      choiceReason: expect.stringContaining("Sold out: cx23 in fsn1"),
    });
  const refused = project.refusedCreates();
  expect(refused.length).toBeLessThanOrEqual(1 + (refused.at(-1).time - refused[0].time) / (2 * MINUTE_MS));
  expect((await flagged.ready()).status.serverType).toBe("cpx22");
});

test("a hundred machines that wait for one type cost at most 4 refused creates a minute", async ({
  manager: _manager,
  aCluster,
  project,
  simulator,
  elapse,
}) => {
  simulator.catalogue.sellOut("cx23");
  const cluster = await (await aCluster({ spec: { hcloudPlacementGroups: [{ name: "w" }] } })).provisioned();

  for (const machine of await cluster.addMachines("w", 100, { spec: { placementGroupName: "w" } }))
    await machine.reaches("WaitingForCapacity");
  const before = project.refusedCreates().length;
  await eventually(() => project.refusedCreates().length > before);
  await elapse(MINUTE_MS);

  const times = project.refusedCreates().map(({ time }) => time);
  for (const start of times)
    expect(times.filter((time) => time >= start && time < start + MINUTE_MS).length).toBeLessThanOrEqual(4);
  expect(project.writes().filter(({ time, route }) => time > times[0] && route !== "/servers")).toEqual([]);
});

describe.concurrent("placement", () => {
  test("a spread pool grows from 8 to 25, rolls with surge, and leaves no empty group", async ({
    manager: _manager,
    aCluster,
    cleanup,
    project,
  }) => {
    const cluster = await (await aCluster({ spec: { hcloudPlacementGroups: [{ name: "w" }] } })).provisioned();
    const pool = await TestPool.create(cluster, cleanup, {
      replicas: 8,
      strategy: { maxSurge: "50%" },
      spec: { placementGroupName: "w" },
    });
    const sizes = () => project.placementGroups.map(({ servers }) => servers.length);
    await pool.settled(8);

    await pool.ask({ replicas: 25 });
    await pool.settled(25);
    expect(sizes()).toEqual([10, 10, 5]);

    pool.extremes = { fewestReady: 25, mostMembers: 25 };
    await pool.changeTemplate({ type: "cx33" });
    await pool.settled(25, ({ status }) => status?.serverType === "cx33");
    expect(pool.extremes.fewestReady).toBe(25);
    expect(pool.extremes.mostMembers).toBeLessThanOrEqual(38);
    expect(project.writes().filter(({ route, body }) => route === "/servers" && !body.placement_group)).toEqual([]);

    await pool.ask({ replicas: 0 });
    await eventually(() => expect(sizes()).toEqual([0]), { timeoutMs: 90_000 });
  });

  test("a group that the user pins says that it is full", async ({ manager: _manager, aCluster, project }) => {
    const { id } = project.asUser("POST", "/placement_groups", { name: "mine", type: "spread" }).placement_group;
    const foreign = (index) => ({
      name: `foreign-${index}`,
      server_type: "cx23",
      image: "ubuntu-24.04",
      placement_group: id,
    });
    const [first] = Array.from({ length: 10 }, (_, index) => project.asUser("POST", "/servers", foreign(index)).server);
    const cluster = await (await aCluster()).provisioned();

    const machine = await cluster.addMachine("eleventh", { spec: { existingPlacementGroup: { name: "mine" } } });
    await machine.reaches("PlacementGroupFull");
    project.asUser("DELETE", `/servers/${first.id}`);

    expect(project.server((await machine.ready()).status.serverID).placement_group.id).toBe(id);
  });

  test.for(["Retain", "Delete"])(
    "a reserved IP passes on and stays, owned ones go, and volumes follow the policy %s",
    async (volumeDeletionPolicy, { manager: _manager, aCluster, project, eventOf }) => {
      const cluster = await (
        await aCluster({ spec: volumeDeletionPolicy === "Delete" ? { volumeDeletionPolicy } : {} })
      ).provisioned();
      const reserved = project.asUser("POST", "/primary_ips", {
        name: "reserved",
        type: "ipv4",
        location: "fsn1",
        assignee_type: "server",
      }).primary_ip;
      const spec = { publicNetwork: { enableIPv4: true, enableIPv6: true, primaryIPs: [{ name: "reserved" }] } };
      const first = await cluster.addMachine("first", { spec });
      const server = project.server((await first.ready()).status.serverID);
      const labels = Object.fromEntries(
        Object.entries(server.labels).filter(([key]) => /\/(cluster-id|cluster|namespace)$/.test(key)),
      );
      project.asUser("PUT", `/primary_ips/${server.public_net.ipv6.id}`, { auto_delete: false, labels });
      const [traced, foreign] = [labels, {}].map(
        (each, index) =>
          project.asUser("POST", "/volumes", { name: `pvc-${index}`, size: 10, server: server.id, labels: each })
            .volume,
      );
      expect(server.public_net.ipv4.ip).toBe(reserved.ip);

      const second = await cluster.addMachine("second", { spec });
      await second.reaches("PrimaryIPUnavailable");
      await first.remove();
      expect((await second.ready()).status.addresses).toContainEqual({ type: "ExternalIP", address: reserved.ip });
      await cluster.remove();

      const volumes = volumeDeletionPolicy === "Delete" ? [foreign] : [traced, foreign];
      expect(project.primaryIPs.map(({ id }) => id)).toEqual([reserved.id]);
      expect(project.volumes.map(({ id }) => id)).toEqual(volumes.map(({ id }) => id));
      expect(project.leftovers()).toHaveLength(1 + volumes.length);
      if (volumeDeletionPolicy === "Retain") expect(await eventOf("ResourceKept")).toContain(`pvc-0 (${traced.id})`);
    },
  );
});
