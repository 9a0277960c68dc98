// Slow and failing creates, changes by hand, restarts at a bad moment, and pools beyond their bounds.
import { describe, expect } from "vitest";
import { RELEASE_ANNOTATION } from "../../api/names.ts";
import { machines, STATE } from "../../controllers/shared/objects/index.ts";
import {
  allReady,
  BARE_CLUSTER,
  becomes,
  eventually,
  firewallsOn,
  sent,
  serverNamed,
  test,
  userFirewall,
  userServer,
} from "../support/scenario/index.ts";
import { TestPool } from "../support/scenario/pool.ts";

test.override({ clockSpeed: 60 });

const bare = async (aCluster, spec) => (await aCluster({ spec: { ...BARE_CLUSTER, ...spec } })).provisioned();

describe.concurrent("a create", () => {
  describe("whose action runs for a quarter of an hour", () => {
    test.override({ clockSpeed: 300 });

    test("is waited for", async ({ aCluster, manager: _manager, project, elapse }) => {
      const slow = project.faults.hangAction("create_server");
      const machine = await (await bare(aCluster)).addMachine("worker");
      await slow.reached;

      await elapse(17 * 60_000);
      await eventually(() => sent(project, "GET /servers/{id}/actions") > 0);
      slow.clear();

      await machine.ready();
      expect(project.writes().map(({ route }) => route)).toEqual(["/servers"]);
    });
  });

  test.for([true, false])(
    "that fails in its action gives way to the fallback, and its error is shown (the server stays: %s)",
    async (stays, { aCluster, manager: _manager, project, simulator, eventOf }) => {
      Object.assign(simulator.switches, { failedCreateLeavesServer: stays, forgetDeletedServersActions: true });
      const when = ({ resources }) => project.server(resources[0].id)?.server_type.name === "cx23";
      project.faults.failAction("create_server", {
        code: "resource_unavailable",
        message: "no host is free",
        times: Infinity,
        when,
      });

      const { status } = await (
        await (await bare(aCluster)).addMachine("worker", { spec: { fallbackTypes: ["cx33"] } })
      ).ready();

      expect(status).toMatchObject({
        serverType: "cx33",
        choiceReason: expect.stringContaining("Never booted: cx23 in fsn1"),
      });
      expect([sent(project, "POST /servers"), project.servers.length]).toEqual([2, 1]);
      expect(await eventOf("ServerFailedToStart")).toContain("no host is free");
    },
  );

  test("goes to the region that has the machine's reserved addresses", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const primaryIPs = ["a", "b", "c", "d"].map((name) => ({ name }));
    for (const { name } of primaryIPs) project.asUser("POST", "/primary_ips", { name, type: "ipv4", location: "fsn1" });
    const cluster = await bare(aCluster, { controlPlaneRegions: ["fsn1", "hel1", "nbg1"] });
    const spec = { publicNetwork: { primaryIPs } };

    const ready = await allReady(await cluster.addMachines("worker", 4, { spec }));
    const pinned = await cluster.addMachine("pinned", { spec, failureDomain: "hel1" });

    expect(ready.map(({ status }) => status.region)).toEqual(["fsn1", "fsn1", "fsn1", "fsn1"]);
    expect((await pinned.reaches("PrimaryIPUnavailable", "Stalled")).message).toContain("hel1");
  });

  test("goes to a region that offers the machine's type", async ({ aCluster, manager: _manager }) => {
    const cluster = await bare(aCluster, { controlPlaneRegions: ["ash", "fsn1", "hil"] });

    const ready = await allReady(await cluster.addMachines("worker", 4));

    expect(ready.map(({ status }) => status.region)).toEqual(["fsn1", "fsn1", "fsn1", "fsn1"]);
  });
});

test("a label that is removed by hand is put back, with the firewall that selects it", async ({
  aCluster,
  manager: _manager,
  project,
}) => {
  const selector = { type: "label_selector", label_selector: { selector: "tier=web" } };
  project.asUser("POST", `/firewalls/${userFirewall(project, "web").id}/actions/apply_to_resources`, {
    apply_to: [selector],
  });
  await (await (await bare(aCluster)).addMachine("worker", { spec: { labels: { tier: "web" } } })).ready();
  const { id, labels } = serverNamed(project, "worker");
  const { tier: _tier, "caphz.cluster.x-k8s.io/role": _role, ...rest } = labels;

  project.asUser("PUT", `/servers/${id}`, { labels: { ...rest, note: "mine" } });

  await becomes(() => project.server(id).labels, { ...labels, note: "mine" });
  await becomes(() => firewallsOn(project, "worker"), ["web"]);
});

describe.concurrent("a machine whose finalizer was removed by hand", () => {
  async function forceAway(cluster, manager) {
    const machine = await cluster.addMachine("worker");
    await machine.ready();
    await machine.patch({ metadata: { annotations: { "cluster.x-k8s.io/paused": "" } } });
    await machine.reaches("Paused", "Paused");
    await machine.patch({ metadata: { annotations: { [RELEASE_ANNOTATION]: "" }, finalizers: null } });
    await machine.delete();
    await eventually(async () => STATE.departed in (await cluster.get()).metadata.annotations);
    await manager.kill();
  }

  test("loses its server with the cluster, although the manager restarts in between", async ({
    aCluster,
    startManager,
    project,
  }) => {
    const first = await startManager();
    const cluster = await bare(aCluster);
    await forceAway(cluster, first);

    await startManager();
    await cluster.remove();

    expect(project.leftovers()).toEqual([]);
  });

  test("gives no licence to delete a later server of its name", async ({ aCluster, startManager, project, elapse }) => {
    const first = await startManager();
    const cluster = await bare(aCluster);
    await forceAway(cluster, first);
    const { id, labels } = serverNamed(project, "worker");
    project.asUser("DELETE", `/servers/${id}`);
    await elapse(3 * 60_000);
    userServer(project, "worker", { labels });

    await startManager();
    await cluster.delete();

    await cluster.reaches("ServersRemain");
    expect(project.servers).toHaveLength(1);
  });
});

describe.concurrent("a pool", () => {
  test("keeps its size when it is asked for more than the limit", async ({
    aCluster,
    manager,
    cleanup,
    project,
    idle,
  }) => {
    const pool = await TestPool.create(await bare(aCluster), cleanup, { replicas: 1 });
    await pool.settled(1);

    await pool.ask({ replicas: 2_147_483_647 });
    expect((await pool.reaches("TooManyReplicas", "SpecSupported")).message).toContain("5000");
    await idle(manager);
    expect([(await pool.members()).length, project.servers.length, (await pool.condition()).status]).toEqual([
      1,
      1,
      "True",
    ]);

    await pool.ask({ replicas: 2 });
    await pool.settled(2);
    expect(await pool.condition("Stalled")).toBeUndefined();
  });

  test("gives its Machines the MachinePool's timeouts, also during a drain", async ({
    aCluster,
    manager,
    cleanup,
    kube,
    idle,
  }) => {
    const pool = await TestPool.create(await bare(aCluster), cleanup, { replicas: 1 });
    const [{ metadata }] = await pool.settled(1);
    const timeouts = async () => (await kube.get(machines, metadata)).spec.deletion;
    const askFor = (deletion) => pool.ask({ template: { spec: { deletion } } });

    await askFor({ nodeVolumeDetachTimeoutSeconds: 30 });
    await becomes(timeouts, { nodeVolumeDetachTimeoutSeconds: 30 });
    pool.drains = false;
    await pool.ask({ replicas: 0 });
    await eventually(async () => "deletionTimestamp" in (await kube.get(machines, metadata)).metadata);
    await askFor({ nodeDrainTimeoutSeconds: 60, nodeVolumeDetachTimeoutSeconds: null });
    await becomes(timeouts, { nodeDrainTimeoutSeconds: 60 });

    await kube.mergePatch(machines, metadata, { spec: { deletion: { nodeDrainTimeoutSeconds: 1 } } });
    await idle(manager);
    expect(await timeouts(), "a value set by hand stays").toEqual({ nodeDrainTimeoutSeconds: 1 });
  });
});
