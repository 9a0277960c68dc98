import { once } from "node:events";
import { createServer } from "node:net";
import { afterAll, beforeAll, beforeEach, expect } from "vitest";
import { SHUTDOWN_TAINT, UNINITIALIZED_TAINT } from "../../cloud-controller/nodes.ts";
import { type KubeClient, secrets } from "../../runtime/index.ts";
import type { Project } from "../../simulator/index.ts";
import { type ApiServer, startApiServer } from "../support/api-server.ts";
import {
  addNetwork,
  addServer,
  clearCluster,
  whenEvent,
  whenInitialized,
  nodeNamed,
} from "../support/cloud-controller.ts";
import { registerNode, routesOf, setReady, taintsOf } from "../support/cloud-controller.ts";
import { kubeconfigText } from "../support/kubeconfig.ts";
import { allReady, eventually, setToken, test, type TestCluster } from "../support/scenario/index.ts";
import { allowSigningRequests, decisionOn, servingRequest, submit } from "../support/signing-requests.ts";
import { startTcpProxy } from "../support/tcp-proxy.ts";

const CONDITION = "CloudControllerReady";
const on = { enabled: true };
const clusterSpec = { clusterNetwork: { pods: { cidrBlocks: ["10.244.0.0/16"] } } };
const hosted = (cloudController: object, spec: object = {}) => ({
  clusterSpec,
  spec: { skipCreatingHetznerSecretInWorkloadCluster: true, cloudController, ...spec },
});
const base64 = (text: string) => Buffer.from(text).toString("base64");

let api: ApiServer;

beforeAll(async () => {
  api = await startApiServer();
  await allowSigningRequests(api);
});
beforeEach(async () => {
  await clearCluster(api);
  await api.kube.request({ method: "DELETE", path: "/api/v1/namespaces/kube-system/secrets" });
});
afterAll(() => api.stop());
test.override({ clockSpeed: 100 });

function setKubeconfig({ kube, namespace, name }: TestCluster, text = kubeconfigText(api)) {
  const secret = { metadata: { namespace, name: `${name}-kubeconfig` }, data: { value: base64(text) } };
  return kube.apply(secrets, secret, { fieldManager: "test" });
}

async function dataOf(kube: KubeClient, name: string) {
  const { data = {} } = (await kube.get(secrets, { namespace: "kube-system", name })) ?? {};
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, "base64").toString()]));
}

const serverOf = (project: Project, machine: string) =>
  project.servers.find(({ labels }) => labels["caphz.cluster.x-k8s.io/owner"] === machine)!;
const initialized = (name: string) => whenInitialized(api, name);
const hasEvent = (name: string, pattern: RegExp) => whenEvent(api, name, pattern);

test("serves a cluster's Nodes without a token inside it, and takes its routes along though its API is down", async ({
  aCluster,
  project,
  manager,
  cleanup,
}) => {
  const network = addNetwork(project);
  const stranger = addServer(project, "worker-0", { networks: [network.id] });
  const natRoute = { destination: "0.0.0.0/0", gateway: stranger.private_net[0]?.ip };
  project.asUser("POST", `/networks/${network.id}/actions/add_route`, natRoute);
  const hcloudNetwork = { enabled: true, existing: { id: network.id } };
  const cluster = await aCluster(hosted({ node: on, nodeLifecycle: on, route: on, nodeIPAM: on }, { hcloudNetwork }));
  await cluster.provisioned();
  await cluster.reaches("WaitingForKubeconfig", CONDITION);
  const proxy = await startTcpProxy(api.url);
  cleanup.add(() => proxy.close());
  await setKubeconfig(cluster, kubeconfigText({ ...api, url: proxy.url }));
  const machines = await allReady(await cluster.addMachines("worker", 3));

  // The first server has a suffix, as the stranger holds its name. Its Node goes by the machine's.
  expect(serverOf(project, "worker-0").name).not.toBe("worker-0");
  for (const { metadata } of machines) await registerNode(api, metadata.name);
  for (const { metadata, spec } of machines)
    expect((await initialized(metadata.name)).spec.providerID).toBe(spec.providerID);
  expect((await nodeNamed(api, "worker-1"))?.metadata.labels?.["topology.kubernetes.io/zone"]).toBe("fsn1");
  await eventually(() => expect(routesOf(project)).toHaveLength(4));
  await cluster.reaches("Ready", CONDITION);
  expect(await api.kube.list(secrets)).toEqual([]);

  project.asUser("DELETE", `/servers/${serverOf(project, "worker-1").id}`);
  project.powerOff(serverOf(project, "worker-2").id);
  await Promise.all([setReady(api, "worker-1", false), setReady(api, "worker-2", false)]);
  await eventually(async () => expect(await nodeNamed(api, "worker-1")).toBeUndefined());
  await eventually(async () => expect(await taintsOf(api, "worker-2")).toEqual([SHUTDOWN_TAINT]));
  await eventually(() => expect(routesOf(project)).toHaveLength(3));

  proxy.block();
  await cluster.reaches("WorkloadUnreachable", CONDITION);
  expect(await cluster.condition()).toMatchObject({ status: "True" });
  await cluster.remove();
  expect(project.networks[0]?.routes).toEqual([natRoute]);
  expect(manager.logs()).not.toContain(api.token);
});

test("nothing that a Node or a kubelet claims reaches a server that is not the cluster's", async ({
  aCluster,
  kube,
  namespace,
  simulator,
  project,
  manager: _manager,
  elapse,
}) => {
  const account = simulator.robot.addAccount();
  const [allowed, unlisted] = ["allowed", "unlisted"].map((server_name) => account.addServer({ server_name }));
  const robot = { "hetzner-robot-user": base64(account.user), "hetzner-robot-password": base64(account.password) };
  await kube.mergePatch(secrets, { namespace, name: "hcloud" }, { data: robot });
  const robotServers = [{ number: allowed!.server_number }];
  const cluster = await aCluster(hosted({ node: on, nodeLifecycle: on, route: on, robotServers }));
  const other = await aCluster({ name: "other" });
  await Promise.all([cluster.provisioned(), other.provisioned(), setKubeconfig(cluster)]);
  await allReady([await cluster.addMachine("mine"), await other.addMachine("theirs")]);
  const [mine, theirs, manual] = [serverOf(project, "mine"), serverOf(project, "theirs"), addServer(project, "manual")];

  const claims = {
    theirs: undefined,
    unlisted: undefined,
    "by-id": `hcloud://${theirs.id}`,
    "by-manual-id": `hcloud://${manual.id}`,
    "by-number": `hrobot://${unlisted!.server_number}`,
  };
  for (const [index, [name, providerID]] of Object.entries(claims).entries()) {
    await registerNode(api, name, { providerID, ready: false, podCIDR: `10.244.${index}.0/24` });
  }
  await registerNode(api, "allowed");
  await registerNode(api, "mine", { podCIDR: "192.168.0.0/16" });
  await submit(api, "good", await servingRequest("mine", ["mine", mine.private_net[0]!.ip]));
  await submit(api, "greedy", await servingRequest("mine", ["mine", theirs.public_net.ipv4!.ip]));
  await submit(api, "foreign", await servingRequest("theirs", ["theirs", theirs.public_net.ipv4!.ip]));

  expect((await initialized("allowed")).spec.providerID).toBe(`hrobot://${allowed!.server_number}`);
  await hasEvent("mine", /FailedToCreateRoute: .* outside the cluster's Pod range/);
  await eventually(async () =>
    expect([await decisionOn(api, "good"), await decisionOn(api, "greedy")]).toEqual(["Approved", "Denied"]),
  );
  await elapse(2 * 60_000);
  for (const name of Object.keys(claims)) {
    await hasEvent(name, /InstanceLookupFailed/);
    expect(await taintsOf(api, name)).toEqual([UNINITIALIZED_TAINT]);
    expect((await nodeNamed(api, name))?.status.addresses).toBeUndefined();
  }
  expect(await decisionOn(api, "foreign")).toBe("Pending");
  expect(routesOf(project)).toEqual([]);
  expect(project.requests.filter(({ path }) => path === `/servers/${manual.id}`)).toHaveLength(1);
});

test("no outage or wrong token deletes a Node, and the workload copy follows only a good token", async ({
  aCluster,
  kube,
  namespace,
  simulator,
  project,
  manager,
  elapse,
}) => {
  const hetznerSecretRef = { name: "hetzner", key: { hcloudToken: "hcloud" } };
  const rotate = (token: string) => setToken(kube, namespace, token, "hetzner");
  await rotate(project.token);
  await api.kube.create(secrets, {
    metadata: { namespace: "kube-system", name: "hcloud" },
    data: { extra: base64("kept") },
  });
  const cluster = await aCluster({ spec: { hetznerSecretRef, cloudController: { nodeLifecycle: on } } });
  await Promise.all([cluster.provisioned(), setKubeconfig(cluster)]);
  const { spec } = await (await cluster.addMachine("worker")).ready();
  await registerNode(api, "worker", { providerID: spec.providerID, initialized: true, ready: false });
  const { host, port } = (await cluster.get()).spec.controlPlaneEndpoint ?? {};
  const copy = {
    hcloud: project.token,
    "hetzner-robot-user": "",
    "hetzner-robot-password": "",
    network: String(project.networks[0]?.id),
    "apiserver-host": host,
    "apiserver-port": String(port),
  };
  const usual = { ...copy, token: project.token, "robot-user": "", "robot-password": "", extra: "kept" };
  await eventually(async () =>
    expect([await dataOf(api.kube, "hetzner"), await dataOf(api.kube, "hcloud")]).toEqual([copy, usual]),
  );

  const outage = project.faults.fail("*", { times: Infinity });
  await elapse(10 * 60_000);
  outage.clear();
  await rotate(simulator.addProject().token);
  await cluster.reaches("WaitingForCredentials", CONDITION);
  await elapse(2 * 60_000);
  expect(await taintsOf(api, "worker")).toEqual([]);
  expect(await dataOf(api.kube, "hcloud")).toEqual(usual);

  const next = project.addToken();
  project.revokeToken(project.token);
  await rotate(next);
  await eventually(async () => expect(await dataOf(api.kube, "hcloud")).toMatchObject({ token: next, hcloud: next }));
  await cluster.reaches("Ready", CONDITION);
  expect(await taintsOf(api, "worker")).toEqual([]);
  expect(manager.logs()).not.toContain(next);
});

test("refuses a kubeconfig with a command, follows a new one, and rests while paused or turned off", async ({
  aCluster,
  startManager,
  elapse,
}) => {
  const manager = await startManager({ flags: ["--disable-csr-approval"] });
  const cluster = await aCluster(hosted({ node: on, route: on }));
  await cluster.provisioned();
  await setKubeconfig(cluster, kubeconfigText(api).replace(/token: .*/, "exec: { command: /bin/false }"));
  expect((await cluster.reaches("KubeconfigRefused", CONDITION)).message).toContain('"exec"');
  await setKubeconfig(cluster, kubeconfigText({ ...api, token: "expired" }));
  await cluster.reaches("WorkloadAccessDenied", CONDITION);
  await setKubeconfig(cluster);
  await cluster.reaches("Ready", CONDITION);
  await (await cluster.addMachine("worker")).ready();

  await cluster.pause();
  await cluster.reaches("Paused", "Paused");
  await registerNode(api, "worker");
  await submit(api, "unheard", await servingRequest("worker", ["worker"]));
  await elapse(60_000);
  expect(await taintsOf(api, "worker")).toEqual([UNINITIALIZED_TAINT]);
  await cluster.pause(false);
  await initialized("worker");

  await cluster.patch({ spec: { cloudController: { nodeIPAM: { enabled: true, ipv4MaskSize: 8 } } } });
  await cluster.reaches("PodRangeUnusable", CONDITION);
  await cluster.patch({ spec: { cloudController: null } });
  await eventually(async () => expect(await cluster.condition(CONDITION)).toBeUndefined());
  expect(await decisionOn(api, "unheard")).toBe("Pending");
  expect(manager.logs()).not.toContain('"level":"error"');
});

test("a cluster whose API server never answers holds up no other", async ({ aCluster, startManager, cleanup }) => {
  const waiting = [];
  const mute = createServer((socket) => waiting.push(socket.on("error", () => undefined).resume()));
  await once(mute.listen(0, "127.0.0.1"), "listening");
  cleanup.add(() => mute.close() && waiting.forEach((socket) => socket.destroy()));
  await startManager({ flags: ["--hetznercluster-concurrency=1"], options: { kubeDeadlineMs: 600_000 } });
  const [slow, healthy] = [
    await aCluster({ ...hosted({ node: on }), name: "slow" }),
    await aCluster(hosted({ node: on })),
  ];
  await Promise.all([slow.provisioned(), healthy.provisioned()]);
  await (await healthy.addMachine("worker")).ready();
  await registerNode(api, "worker");

  await setKubeconfig(slow, kubeconfigText({ ...api, url: `https://127.0.0.1:${mute.address().port}` }));
  await eventually(() => waiting.length > 0);
  await setKubeconfig(healthy);
  await initialized("worker");

  // The manager has not given up on its first request yet, so it did not wait for that.
  expect(waiting[0].destroyed).toBe(false);
});

test("a flooded cluster spends only its share, and a bloated one is not cached", async ({
  aCluster,
  project,
  clock,
  manager: _manager,
}) => {
  const cluster = await aCluster(hosted({ nodeLifecycle: on }));
  await cluster.provisioned();
  for (let batch = 0; batch < 18; batch++) {
    const ids = Array.from({ length: 25 }, (_, index) => 900_000_000 + batch * 25 + index);
    await Promise.all(
      ids.map((id) => registerNode(api, `ghost-${id}`, { providerID: `hcloud://${id}`, ready: false })),
    );
  }
  const startedMs = clock.now();
  await setKubeconfig(cluster);
  const probes = () => project.requests.filter(({ path }) => path.startsWith("/servers/9000")).length;
  await eventually(() => expect(probes()).toBeGreaterThanOrEqual(360));
  await (await cluster.addMachine("worker")).ready();
  await clock.sleep(60_000);
  expect(probes()).toBeLessThanOrEqual(361 + (clock.now() - startedMs) / 10_000);

  await clearCluster(api);
  const nodeIP = "1".repeat(250_000);
  for (let index = 0; index < 68; index++) await registerNode(api, `bloated-${index}`, { nodeIP });
  await cluster.reaches("WorkloadTooLarge", CONDITION);
  await clearCluster(api);
  await cluster.reaches("Ready", CONDITION);
});
