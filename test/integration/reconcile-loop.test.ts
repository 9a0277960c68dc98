import { describe, expect } from "vitest";
import { BLOCK_MOVE_ANNOTATION, FINALIZER, PAUSED_ANNOTATION } from "../../api/names.ts";
import { clusters, STATE } from "../../controllers/shared/objects/index.ts";
import { BARE_CLUSTER, becomes, sent, SSH_RULE, test, userNetwork } from "../support/scenario/index.ts";

test.override({ clockSpeed: 40 });

const blocksMove = async (handle) => BLOCK_MOVE_ANNOTATION in ((await handle.get()).metadata.annotations ?? {});

describe.concurrent("the shared loop", () => {
  test("leaves a paused cluster alone, even its deletion, until it resumes", async ({
    aCluster,
    manager,
    project,
    idle,
  }) => {
    const cluster = await (await aCluster()).provisioned();
    const worker = await cluster.addMachine("worker");
    await worker.ready();
    await cluster.pause();
    for (const each of [cluster, worker]) await each.reaches("Paused", "Paused");
    const writes = project.writes().length;

    await cluster.patch({ spec: { firewalls: { workers: { rules: [SSH_RULE] } } } });
    await (await cluster.addMachine("late")).reaches("Paused", "Paused");
    await idle(manager);
    await cluster.delete();
    await idle(manager);
    expect(project.writes()).toHaveLength(writes);
    for (const each of [cluster, worker]) expect((await each.get()).metadata.finalizers).toContain(FINALIZER);

    await cluster.pause(false);
    await cluster.gone();
    expect(project.leftovers()).toEqual([]);
  });

  test("pauses a deletion that is under way", async ({ aCluster, manager: _manager, project, simulator, elapse }) => {
    simulator.switches.ignoreShutdown = true;
    const cluster = await (await aCluster({ spec: BARE_CLUSTER })).provisioned();
    const machine = await cluster.addMachine("cp", { controlPlane: true });
    await machine.ready();
    const shutdown = project.faults.hold("POST /servers/{id}/actions/shutdown");
    await machine.delete();
    await shutdown.reached;
    await machine.patch({ metadata: { annotations: { [PAUSED_ANNOTATION]: "" } } });
    shutdown.clear();
    await elapse(2 * 60_000);
    expect(project.servers).toHaveLength(1);

    await machine.patch({ metadata: { annotations: { [PAUSED_ANNOTATION]: null } } });
    await machine.gone();
    expect(project.servers).toEqual([]);
  });

  test.for(["networks", "servers"])(
    "blocks a move while a create of %s is in flight, and no longer",
    async (kind, { aCluster, manager: _manager, project, elapse }) => {
      const held = project.faults.hold(`POST /${kind}`);
      const cluster = await aCluster({ spec: { ...BARE_CLUSTER, hcloudNetwork: { enabled: true } } });
      const creator = kind === "servers" ? await (await cluster.provisioned()).addMachine("worker") : cluster;
      await held.reached;
      await cluster.pause();
      await elapse(20_000);
      expect(await blocksMove(creator)).toBe(true);

      held.clear();
      await becomes(() => blocksMove(creator), false);
      await cluster.pause(false);
      await creator.ready();
      expect(await blocksMove(creator)).toBe(false);
      expect(sent(project, `POST /${kind}`)).toBe(1);
    },
  );

  test("tells what ends by itself from what needs a person", async ({ aCluster, manager: _manager, project }) => {
    const typesOf = async (handle) => (await handle.get()).status.conditions.map(({ type }) => type).toSorted();
    const cluster = await aCluster({
      spec: { ...BARE_CLUSTER, hcloudNetwork: { enabled: true, existing: { name: "mine" } } },
    });
    expect(await cluster.reaches("NetworkNotFound", "Stalled")).toMatchObject({
      status: "True",
      message: expect.stringMatching(/^NetworkReady: The project has no network named "mine"/),
    });
    expect((await cluster.condition()).message).toMatch(/^NetworkReady: /);
    expect(await typesOf(cluster)).not.toContain("Reconciling");

    userNetwork(project, "mine", ["10.0.0.0/24"]);
    await cluster.provisioned();
    expect(await typesOf(cluster)).not.toContain("Stalled");

    const boot = project.faults.hangAction("create_server");
    const machine = await cluster.addMachine("worker");
    expect((await machine.reaches("ServerStarting", "Reconciling")).message).toMatch(/^ServerRunning: /);
    boot.clear();
    await machine.ready();
    expect(await typesOf(machine)).toEqual(["Paused", "Ready"]);
  });

  test("warns of a Pod range inside the servers' subnet, and stays ready", async ({ aCluster, manager: _manager }) => {
    const pods = (range) => ({ clusterNetwork: { pods: { cidrBlocks: [range] } } });
    const cluster = await (await aCluster({ clusterSpec: pods("10.0.0.0/16") })).provisioned();
    expect((await cluster.reaches("RangeOverlap", "RangesDistinct")).message).toContain("10.0.0.0/16");

    await cluster.kube.mergePatch(clusters, cluster, { spec: pods("10.244.0.0/16") });
    await becomes(() => cluster.condition("RangesDistinct"), undefined);
  });

  test("shows an exception on its object, and goes on with the others", async ({ aCluster, manager }) => {
    const annotations = { [STATE.additions]: '{"firewalls":5}' };
    const broken = await aCluster({ name: "broken", spec: BARE_CLUSTER, annotations });
    await broken.reaches("ReconcileFailed");
    const healthy = await (await aCluster({ spec: BARE_CLUSTER })).provisioned();
    await (await healthy.addMachine("worker")).ready();
    expect(manager.logs()).toMatch(/broken.*TypeError/);

    await broken.patch({ metadata: { annotations: { [STATE.additions]: "" } } });
    await broken.ready();
  });
});
