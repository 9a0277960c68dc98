import { describe, expect } from "vitest";
import { FINALIZER } from "../../api/names.ts";
import { ownerLabels, roleLabels } from "../../hetzner/ownership.ts";
import {
  allReady,
  BARE_CLUSTER,
  becomes,
  eventually,
  sent,
  serverNamed,
  setToken,
  targetNames,
  test,
  userNetwork,
  userServer,
} from "../support/scenario/index.ts";

test.override({ clockSpeed: 60 });

/** A cluster with a control plane that is a target, and a worker. */
async function running(aCluster, project) {
  const cluster = await (await aCluster()).provisioned();
  await cluster.addMachine("cp", { controlPlane: true });
  await cluster.addMachine("worker");
  await allReady(cluster.machines);
  await becomes(async () => (await cluster.get()).status.controlPlaneLoadBalancer.targets.length, 1);
  expect(targetNames(project)).toEqual(["cp"]);
  return cluster;
}

const readiness = (handles) => Promise.all(handles.map(async (each) => (await each.condition()).status));

describe.concurrent("an outage", () => {
  const pageTwo = ({ query }) => query.get("page") === "2";

  test.for([
    ["answers 503", (faults) => faults.fail("*", { code: "unavailable", times: Infinity })],
    ["times out", (faults) => faults.hang("*", { times: Infinity })],
    ["fails on page two", (faults) => faults.fail("GET /servers", { times: Infinity, when: pageTwo })],
  ])(
    "removes nothing while the API %s for ten minutes, across a restart",
    async ([variant, breakAPI], { aCluster, startManager, project, elapse }) => {
      const settings = { options: { hetznerDeadlineMs: variant === "times out" ? 1000 : 30_000 } };
      const first = await startManager(settings);
      const cluster = await running(aCluster, project);
      if (variant === "fails on page two") {
        const labels = { "caphz.cluster.x-k8s.io/cluster-id": "0123456789abcdef" };
        for (let index = 0; index < 118; index += 1) userServer(project, `other-${index}`, { labels });
      }
      const [writes, requests] = [project.writes().length, project.requests.length];
      const fault = breakAPI(project.faults);
      await cluster.reaches("APIUnreachable", "HetznerAPIAvailable");
      await first.kill();
      await startManager(settings);
      await elapse(10 * 60_000);

      await cluster.reaches("APIUnreachable", "HetznerAPIAvailable");
      expect(await readiness([cluster, ...cluster.machines])).toEqual(["True", "True", "True"]);
      expect(project.requests.length - requests).toBeLessThan(200);
      fault.clear();
      await cluster.reaches("Ready", "HetznerAPIAvailable");
      await cluster.reaches("Ready", "CredentialsReady");
      expect(project.writes()).toHaveLength(writes);
      expect(targetNames(project)).toEqual(["cp"]);
    },
  );

  test("keeps the finalizer until the API is back", async ({ aCluster, manager: _manager, project, elapse }) => {
    const cluster = await (await aCluster({ spec: BARE_CLUSTER })).provisioned();
    const machine = await cluster.addMachine("worker");
    await machine.ready();
    const fault = project.faults.fail("*", { bare: true, status: 502, times: Infinity });
    await cluster.delete();
    await elapse(3 * 60_000);
    for (const each of [cluster, machine]) expect((await each.get()).metadata.finalizers).toContain(FINALIZER);
    fault.clear();
    await cluster.gone();
    expect(project.leftovers()).toEqual([]);
  });
});

describe.concurrent("a bad token", () => {
  test.for(["TokenInvalid", "TokenReadOnly"])(
    "shows %s during a scale-up, retries rarely, and resumes with a good token",
    async (reason, { aCluster, startManager, project, simulator, kube, namespace, elapse }) => {
      const first = await startManager();
      const cluster = await running(aCluster, project);
      const old = [...cluster.machines];
      if (reason === "TokenInvalid") {
        project.revokeToken(project.token);
        await first.kill();
        await startManager();
      } else await setToken(kube, namespace, project.addToken({ readOnly: true }));
      // The new token is in use before the scale-up begins.
      await eventually(() => simulator.requests.some((each) => each.token !== project.token || each.status === 401));
      const added = await cluster.addMachines("new", 3);

      const condition = await cluster.reaches(reason, "CredentialsReady");
      for (const machine of added) await machine.reaches(reason);
      await elapse(6 * 60_000);
      expect(simulator.requests.filter(({ status }) => status === 401).length).toBeLessThanOrEqual(8);
      expect(await readiness(old)).toEqual(["True", "True"]);
      await cluster.patch({ metadata: { annotations: { nudge: "1" } } });
      await elapse(30_000);
      expect(await cluster.condition("CredentialsReady")).toEqual(condition);

      await setToken(kube, namespace, project.addToken());
      await allReady(added);
      await cluster.reaches("Ready", "CredentialsReady");
      expect(project.servers).toHaveLength(5);
    },
  );

  test.for([
    ["cluster", {}],
    ["machine", BARE_CLUSTER],
  ])(
    "takes a good token after a read-only one kept the %s from creating anything",
    async ([_what, spec], { aCluster, manager: _manager, project, kube, namespace }) => {
      await setToken(kube, namespace, project.addToken({ readOnly: true }));
      const cluster = await aCluster({ spec });
      if (spec === BARE_CLUSTER) await (await (await cluster.provisioned()).addMachine("w")).reaches("TokenReadOnly");
      await cluster.reaches("TokenReadOnly", "CredentialsReady");
      await setToken(kube, namespace, project.token);
      await cluster.reaches("Ready", "CredentialsReady");
      await allReady([cluster, ...cluster.machines]);
    },
  );
});

describe.concurrent("a token of another project", () => {
  test("stops all writes, across a restart and a deletion, until the right token is back", async ({
    aCluster,
    startManager,
    project,
    simulator,
    kube,
    namespace,
    elapse,
  }) => {
    const first = await startManager();
    const cluster = await running(aCluster, project);
    const old = [...cluster.machines];
    const [other, writes] = [simulator.addProject(), project.writes().length];
    await setToken(kube, namespace, other.token);
    await cluster.reaches("ProjectMismatch", "CredentialsReady");
    await (await cluster.addMachine("new")).reaches("WaitingForCredentials");
    await first.kill();
    await startManager();
    await elapse(2 * 60_000);
    expect(await readiness(old)).toEqual(["True", "True"]);

    await cluster.delete();
    await cluster.reaches("ProjectMismatch");
    await elapse(2 * 60_000);
    for (const each of [cluster, ...old]) expect((await each.get()).metadata.finalizers).toContain(FINALIZER);
    expect(other.writes()).toEqual([]);
    expect(project.writes()).toHaveLength(writes);

    await setToken(kube, namespace, project.addToken());
    await cluster.gone();
    expect(project.leftovers()).toEqual([]);
  });

  test("also guards a cluster that was recovered from its manifest", async ({
    aCluster,
    manager: _manager,
    project,
    simulator,
    kube,
    namespace,
  }) => {
    const identity = { id: "0123456789abcdef", namespace, name: "prod" };
    const labels = { ...ownerLabels(identity, { kind: "HetznerCluster", name: "prod" }), ...roleLabels("network") };
    project.asUser("PUT", `/networks/${userNetwork(project, "prod", ["10.0.0.0/24"]).id}`, { labels });
    const cluster = await aCluster({
      spec: { ...BARE_CLUSTER, hcloudNetwork: { enabled: true }, clusterID: identity.id },
    });
    await cluster.ready();
    await setToken(kube, namespace, simulator.addProject().token);
    await cluster.reaches("ProjectMismatch", "CredentialsReady");
    expect(simulator.requests.filter(({ method }) => method !== "GET")).toEqual([]);
  });

  test("lets the user vouch for a project that is really empty", async ({
    aCluster,
    manager: _manager,
    project,
    kube,
    kubectl,
    namespace,
  }) => {
    const cluster = await (await aCluster({ spec: BARE_CLUSTER })).provisioned();
    await (await cluster.addMachine("worker")).ready();
    project.asUser("DELETE", `/servers/${serverNamed(project, "worker").id}`);
    await setToken(kube, namespace, project.addToken());
    await cluster.delete();
    const { message } = await cluster.reaches("ProjectMismatch");

    await kubectl(message.split("run: kubectl ")[1].split(" "));
    await cluster.gone();
    expect(sent(project, "POST /servers")).toBe(1);
  });
});
