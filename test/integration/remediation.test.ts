import { describe, expect } from "vitest";
import { machines, ours } from "../../controllers/shared/objects/index.ts";
import { getCondition } from "../../runtime/index.ts";
import { eventually, Handle, ownedBy, setToken, test } from "../support/scenario/index.ts";
import { setConditions } from "../support/scenario/pool.ts";

const REMEDIATE = "cluster.x-k8s.io/remediate-machine";

/** Does what a MachineHealthCheck does about an unhealthy Machine. */
async function fail(machine, strategy, kind) {
  await setConditions(machine, machine.name, { HealthCheckSucceeded: "False", NodeHealthy: "False", Other: "True" });
  return requestRemediation(machine, strategy, kind);
}

async function requestRemediation(machine, strategy = {}, kind = "HetznerRemediation") {
  const { kube, namespace, name } = machine;
  const owner = await kube.get(machines, machine);
  const metadata = { namespace, name, labels: owner.metadata.labels, ownerReferences: ownedBy(owner) };
  await kube.create(ours(kind), { metadata, spec: { strategy: { retryLimit: 2, timeoutSeconds: 30, ...strategy } } });
  return new Handle(kube, ours(kind), namespace, name);
}

async function running(cluster, name, options) {
  const machine = await cluster.addMachine(name, options);
  return Object.assign(machine, { serverID: (await machine.ready()).status.serverID });
}

const conditionsOf = async (machine) => (await machine.kube.get(machines, machine)).status.conditions;
const isHandedOver = async (machine) =>
  getCondition(await conditionsOf(machine), "OwnerRemediated")?.status === "False";
const commandsTo = (project, { serverID }) =>
  project.writes().filter(({ path, status }) => path.startsWith(`/servers/${serverID}/`) && status === 201);
const namesOf = (commands) => commands.map(({ path }) => path.split("/").at(-1));

describe.concurrent("remediation", () => {
  test.override({ clockSpeed: 60 });

  test.for([
    ["HetznerRemediation", "HetznerMachine", ["reboot", "reset"]],
    ["HCloudRemediation", "HCloudMachine", ["reboot", "reboot"]],
  ])(
    "a %s tries its reboots a timeout apart, and then asks the Machine's owner",
    async ([kind, machineKind, expected], { manager: _manager, aCluster, project }) => {
      const machine = await running(await (await aCluster()).provisioned(), "hung", { kind: machineKind });

      const request = await fail(machine, {}, kind);
      await request.reaches("Replacing");

      const commands = commandsTo(project, machine);
      expect(namesOf(commands)).toEqual(expected);
      expect(commands[1].time - commands[0].time).toBeGreaterThan(29_000);
      expect((await request.get()).status).toMatchObject({ phase: "Deleting machine", retryCount: 2 });
      expect((await conditionsOf(machine)).map(({ type, status }) => `${type}=${status}`)).toEqual([
        "HealthCheckSucceeded=False",
        "NodeHealthy=False",
        "Other=True",
        "OwnerRemediated=False",
      ]);
      expect(project.servers).toHaveLength(1);
    },
  );

  test("a reboot whose reply is lost counts against the limit", async ({ manager: _manager, aCluster, project }) => {
    const machine = await running(await (await aCluster()).provisioned(), "hung");
    project.faults.gatewayTimeout("POST /servers/{id}/actions/reboot", { times: 5 });

    await (await fail(machine, { retryLimit: 1 })).reaches("Replacing");

    expect(namesOf(project.writes().filter(({ path }) => path.includes("/actions/")))).toEqual(["reboot"]);
  });

  test("a reboot counts although the manager dies before it writes the status", async ({
    startManager,
    aCluster,
    project,
  }) => {
    const doomed = await startManager();
    const machine = await running(await (await aCluster()).provisioned(), "hung");
    const reboot = project.faults.hold("POST /servers/{id}/actions/reboot");
    const request = await fail(machine, { retryLimit: 1 });
    await reboot.reached;
    await doomed.kill();
    reboot.clear();

    await startManager();
    await request.reaches("Replacing");

    expect(namesOf(project.writes().filter(({ path }) => path.includes("/actions/")))).toEqual(["reboot"]);
  });

  test("powers on a stopped server and lifts the user's mark; the next incident falls in the cooldown", async ({
    manager: _manager,
    aCluster,
    project,
    kube,
  }) => {
    const machine = await running(await (await aCluster()).provisioned(), "stopped");
    await kube.mergePatch(machines, machine, { metadata: { annotations: { [REMEDIATE]: "" } } });
    project.powerOff(machine.serverID);

    const first = await fail(machine, { timeoutSeconds: 3600, cooldownSeconds: 36_000 });
    await first.reaches("Rebooting");
    await setConditions(machine, machine.name, { HealthCheckSucceeded: "False", NodeHealthy: "True" });
    await first.patch({ spec: { strategy: { timeoutSeconds: 1, retryLimit: 1 } } });
    await eventually(async () => !(await kube.get(machines, machine)).metadata.annotations);
    await kube.delete(first.resource, first);
    const second = await fail(machine, { cooldownSeconds: 36_000 });

    expect((await second.reaches("Replacing")).message).toBe("It failed again within 10h of a reboot.");
    expect(namesOf(commandsTo(project, machine))).toEqual(["poweron"]);
  });

  test("a machine whose server is gone or never came is handed over at once, and one that stays locked in time", async ({
    manager: _manager,
    aCluster,
    project,
    simulator,
  }) => {
    const cluster = await (await aCluster()).provisioned();
    simulator.catalogue.sellOut("cx33");
    const [gone, locked, waiting] = await Promise.all([
      running(cluster, "gone"),
      running(cluster, "locked"),
      cluster.addMachine("waiting", { spec: { type: "cx33" } }),
    ]);
    project.asUser("DELETE", `/servers/${gone.serverID}`);
    const lock = project.faults.fail("POST /servers/{id}/actions/reboot", { code: "locked", times: Infinity });

    const requests = await Promise.all([gone, waiting, locked].map((machine) => fail(machine, { retryLimit: 1 })));
    const verdicts = await Promise.all(requests.map((request) => request.reaches("Replacing")));

    expect(verdicts.map(({ message }) => message)).toEqual([
      expect.stringContaining("no longer exists"),
      "It never had a running server.",
      "It is still unhealthy after reboot 1.",
    ]);
    expect(lock.hits).toBeGreaterThan(1);
  });

  test.for([
    [
      "an outage",
      "APIUnreachable",
      ({ project }) => project.faults.fail("*", { code: "unavailable", times: Infinity }),
    ],
    [
      "a rate limit",
      "RateLimited",
      ({ project }) => project.faults.fail("POST *", { code: "rate_limit_exceeded", times: Infinity }),
    ],
    [
      "another project's token",
      "WaitingForCredentials",
      async ({ simulator, project, cluster }) => {
        await setToken(cluster.kube, cluster.namespace, simulator.addProject().token);
        await cluster.reaches("ProjectMismatch", "CredentialsReady");
        return { clear: () => setToken(cluster.kube, cluster.namespace, project.token) };
      },
    ],
  ])(
    "%s does not count against a machine",
    async ([_name, reason, disturb], { manager: _manager, aCluster, project, simulator, elapse }) => {
      const cluster = await (await aCluster()).provisioned();
      const machine = await running(cluster, "hung");
      const trouble = await disturb({ simulator, project, cluster });

      const request = await fail(machine, { retryLimit: 1, timeoutSeconds: 10 });
      await request.reaches(reason);
      await elapse(150_000);
      expect((await request.get()).status.retryCount).toBeUndefined();
      expect(await isHandedOver(machine)).toBe(false);

      await trouble.clear();
      await eventually(() => isHandedOver(machine));
      expect(namesOf(commandsTo(project, machine))).toEqual(["reboot"]);
    },
  );

  test("a machine that an outage kept from its server gets the server, and no reboot", async ({
    manager: _manager,
    aCluster,
    project,
    elapse,
  }) => {
    const cluster = await (await aCluster()).provisioned();
    const outage = project.faults.fail("POST /servers", { code: "unavailable", times: Infinity });
    const machine = await cluster.addMachine("late");
    await machine.reaches("APIUnreachable");
    const request = await requestRemediation(machine);
    await request.reaches("ServerStarting");

    outage.clear();
    const { serverID } = (await machine.ready()).status;
    await elapse(30_000);

    expect((await request.get()).status.phase).toBe("Running");
    expect(commandsTo(project, { serverID })).toEqual([]);
  });
});
