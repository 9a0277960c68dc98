import { describe, expect } from "vitest";
import { FINALIZER } from "../../api/names.ts";
import { namespaces } from "../support/resources.ts";
import {
  allReady,
  BARE_CLUSTER,
  becomes,
  FULL_CLUSTER,
  sent,
  serverNamed,
  setToken,
  test,
  TestCluster,
  userLoadBalancer,
  userNetwork,
  userServer,
} from "../support/scenario/index.ts";

test.override({ clockSpeed: 40 });

const protect = (project, path, on) =>
  project.asUser("POST", `${path}/actions/change_protection`, {
    delete: on,
    ...(path.startsWith("/servers") && { rebuild: on }),
  });
const touched = (project, since) =>
  new Set(
    project
      .writes()
      .slice(since)
      .flatMap(({ written }) => written),
  );
const idsIn = (project) =>
  [project.servers, project.loadBalancers, project.networks, project.firewalls, project.placementGroups].flatMap(
    (list) => list.map(({ id, labels }) => ({ id, labels })),
  );

describe.concurrent("like names", () => {
  test("keeps two clusters of one name apart, and the survivor sees no write", async ({
    aCluster,
    startManager,
    project,
    kube,
    namespace,
  }) => {
    const second = `${namespace}-b`;
    await kube.create(namespaces, { metadata: { name: second } });
    await setToken(kube, second, project.token);
    await Promise.all([startManager(), startManager({ flags: [`--namespace=${second}`] })]);
    const pair = [
      await aCluster({ spec: FULL_CLUSTER }),
      await TestCluster.create(kube, second, { spec: FULL_CLUSTER }),
    ];
    await Promise.all(pair.map((cluster) => cluster.provisioned()));
    await allReady(await Promise.all(pair.map((cluster) => cluster.addMachine("cp", { controlPlane: true }))));

    expect(new Set(project.servers.map(({ name }) => name)).size).toBe(2);
    for (const cluster of pair) {
      const own = [{ type: "server", serverID: (await cluster.machines[0].get()).status.serverID }];
      await becomes(async () => (await cluster.get()).status.controlPlaneLoadBalancer.targets, own);
    }
    const survivors = idsIn(project).filter(({ labels }) => labels["caphz.cluster.x-k8s.io/namespace"] === second);
    const since = project.writes().length;
    await pair[0].remove();
    expect(survivors).toHaveLength(5);
    expect(idsIn(project)).toEqual(survivors);
    expect(survivors.filter(({ id }) => touched(project, since).has(id))).toEqual([]);
  });

  test("leaves a foreign server with the machine's name alone", async ({
    aCluster,
    manager: _manager,
    project,
    eventOf,
  }) => {
    const foreign = project.server(userServer(project, "worker", { labels: { team: "blue" } }).id);
    const cluster = await (await aCluster({ spec: BARE_CLUSTER })).provisioned();
    const machine = await cluster.addMachine("worker");
    const { status } = await machine.ready();

    const { clusterID } = (await cluster.get()).spec;
    expect(project.server(status.serverID).name).toBe(`worker-${clusterID.slice(0, 6)}`);
    expect(await eventOf("NameTaken")).toContain("is named worker.");
    const impostor = await cluster.addMachine("impostor", { spec: { providerID: `hcloud://${foreign.id}` } });
    await impostor.reaches("ServerNotOwned");
    await cluster.remove();
    expect(project.servers).toEqual([foreign]);
    expect(project.refusedCreates().length).toBeLessThanOrEqual(1);
  });

  test.for(["with", "without"])(
    "never acts on a copied manifest %s its annotations, not even when it is deleted",
    async (variant, { aCluster, manager: _manager, project }) => {
      const original = await (await aCluster()).provisioned();
      const { spec, metadata } = await original.get();
      const writes = project.writes().length;
      const copy = await aCluster({ name: "copy", spec, annotations: variant === "with" ? metadata.annotations : {} });
      expect((await copy.reaches("ClusterIDInUse")).message).toContain(`${original.namespace}/prod`);
      await copy.patch({ metadata: { finalizers: [FINALIZER] } });
      await (await (await copy.markProvisioned()).addMachine("worker")).reaches("WaitingForCredentials");

      await copy.remove();
      expect(project.writes()).toHaveLength(writes);
      await original.ready();
    },
  );
});

describe.concurrent("a deletion that is blocked", () => {
  test("never lifts delete protection", async ({ aCluster, manager: _manager, project, elapse, eventOf }) => {
    const cluster = await (await aCluster({ spec: FULL_CLUSTER })).provisioned();
    const machine = await cluster.addMachine("worker");
    await machine.ready();
    const [server, balancer] = [serverNamed(project, "worker"), project.loadBalancers[0]];
    protect(project, `/servers/${server.id}`, true);
    protect(project, `/load_balancers/${balancer.id}`, true);

    await machine.delete();
    expect((await machine.reaches("Protected")).message).toContain(`(${server.id})`);
    await cluster.delete();
    expect((await cluster.reaches("WaitingForMachines")).message).toContain("worker");
    const requests = project.requests.length;
    await elapse(3 * 60_000);
    expect(project.requests.length - requests).toBeLessThanOrEqual(20);
    await machine.reaches("Protected");

    protect(project, `/servers/${server.id}`, false);
    await cluster.gone();
    expect(project.leftovers()).toEqual([`load_balancer ${balancer.id} (${balancer.name})`]);
    expect(await eventOf("ResourceKept")).toContain(`(${balancer.id})`);
    expect(project.writes().filter(({ route }) => route.endsWith("change_protection"))).toEqual([]);
  });

  test("keeps its network while strangers are in it, and names them", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const cluster = await (await aCluster({ spec: FULL_CLUSTER })).provisioned();
    const network = project.networks[0].id;
    const server = userServer(project, "database", { networks: [network] });
    const balancer = userLoadBalancer(project, "theirs", { network });
    await cluster.delete();

    const { message } = await cluster.reaches("NetworkInUse");
    expect(message).toContain(`server database (${server.id}), load balancer theirs (${balancer.id})`);
    await becomes(() => idsIn(project).map(({ id }) => id), [server.id, balancer.id, network]);
    expect(project.networks[0]).toMatchObject({ servers: [server.id], load_balancers: [balancer.id] });

    project.asUser("POST", `/servers/${server.id}/actions/detach_from_network`, { network });
    project.asUser("POST", `/load_balancers/${balancer.id}/actions/detach_from_network`, { network });
    await cluster.gone();
    expect(idsIn(project).map(({ id }) => id)).toEqual([server.id, balancer.id]);
  });

  test("leaves a supplied network as it was", async ({ aCluster, manager: _manager, project }) => {
    const network = userNetwork(project, "office", ["10.0.7.0/24"]).id;
    userServer(project, "database", { networks: [network] });
    userLoadBalancer(project, "theirs", { network });
    const before = [project.networks, project.servers, project.loadBalancers];
    const hcloudNetwork = { enabled: true, existing: { name: "office" } };
    const cluster = await (await aCluster({ spec: { hcloudNetwork } })).provisioned();
    const { status } = await (await cluster.addMachine("worker")).ready();
    expect(status.addresses.at(-1).address).toMatch(/^10\.0\.7\./);

    await cluster.remove();
    await becomes(() => [project.networks, project.servers, project.loadBalancers], before);
    expect(sent(project, "POST /networks")).toBe(0);
  });
});
