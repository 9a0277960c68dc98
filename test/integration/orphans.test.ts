import { describe, expect } from "vitest";
import { machines } from "../../controllers/shared/objects/index.ts";
import { clusterLabels, LABEL, ownerLabels, roleLabels } from "../../hetzner/ownership.ts";
import { secrets } from "../../runtime/index.ts";
import { kubeconfigText } from "../support/kubeconfig.ts";
import { nodes } from "../support/resources.ts";
import { allReady, eventually, test as base } from "../support/scenario/index.ts";
import { aLoadBalancer, aServer, aService } from "../support/simulator-session.ts";
import { startTcpProxy } from "../support/tcp-proxy.ts";

const MINUTE = 60_000;
const CHECK = 5 * MINUTE;
const ENABLED = { flags: ["--orphan-collector=enabled"] };
const SLOW = { timeoutMs: 90_000 };
const services = { group: "", version: "v1", plural: "services", kind: "Service", namespaced: true };
const events = { ...services, plural: "events", kind: "Event" };
const NO_COPY = { skipCreatingHetznerSecretInWorkloadCluster: true };

/** A cluster with one machine. The shared API server doubles as its workload cluster, behind a proxy. */
async function setUp({ aCluster, project, kube, namespace, management, cleanup }, spec = {}) {
  const cluster = await (await aCluster({ spec: { ...NO_COPY, ...spec } })).provisioned();
  const identity = { id: (await cluster.get()).spec.clusterID, namespace, name: "prod" };
  const proxy = await startTcpProxy(management.url);
  cleanup.add(() => proxy.close());
  const value = Buffer.from(kubeconfigText({ ...management, url: proxy.url })).toString("base64");
  await kube.create(secrets, { metadata: { namespace, name: "prod-kubeconfig" }, data: { value } });
  // Nodes are found by name here, as the simulators of other tests give out the same server IDs.
  const setNode = async (name, status) => {
    if (!(await kube.get(nodes, { name }))) {
      await kube.create(nodes, { metadata: { name } });
      cleanup.add(() => kube.delete(nodes, { name }));
    }
    const patch = { status: { conditions: [{ type: "Ready", status }] } };
    await kube.mergePatch(nodes, { name }, patch, { subresource: "status" });
  };
  const addServer = (name, { id = identity.id, role = "worker", ...fields } = {}) => {
    const labels = { ...ownerLabels({ ...identity, id }, { kind: "HetznerMachine", name }), ...roleLabels(role) };
    return project.asUser("POST", "/servers", aServer(name, { labels, ...fields })).server;
  };
  const live = await cluster.addMachine(`live-${namespace}`);
  await Promise.all([live.ready(), setNode(live.name, "True")]);
  const said = async (reason) => (await kube.list(events, { namespace })).filter((each) => each.reason === reason);
  const exists = ({ id }) => project.server(id) !== undefined;
  return { cluster, identity, proxy, setNode, addServer, said, exists };
}

const test = base.extend({
  clockSpeed: 300,
  aWorkingCluster: ({ aCluster, project, kube, namespace, management, cleanup }, use) =>
    use((spec) => setUp({ aCluster, project, kube, namespace, management, cleanup }, spec)),
});

async function gauge(manager, kind = "server") {
  const line = new RegExp(`^caphz_orphaned_resources\\{namespace="[^"]+",cluster="prod",kind="${kind}"\\} (\\d+)`, "m");
  return Number(line.exec(await manager.metrics())?.[1]);
}

/** Waits until the collector has made this many more checks. */
async function checks(manager, count) {
  const pattern = /^controller_runtime_reconcile_total\{controller="orphan-collector",result="success"\} (\d+)/m;
  const made = async () => Number(pattern.exec(await manager.metrics())?.[1] ?? 0);
  const target = (await made()) + count;
  await eventually(async () => (await made()) >= target, { ...SLOW, intervalMs: 20 });
}

/** Does what the message tells the user to. */
function confirm(cluster, message) {
  const [key, value] = message.split(" ").at(-1).split("=");
  return cluster.patch({ metadata: { annotations: { [key]: value } } });
}

describe.concurrent("the orphan collector", () => {
  test("reports a server whose finalizer was forced off, and removes it after three clean checks", async ({
    aWorkingCluster,
    project,
    kube,
    namespace,
    startManager,
  }) => {
    const first = await startManager(ENABLED);
    const { cluster, setNode, said, exists } = await aWorkingCluster();
    const machine = await cluster.addMachine(`forced-${namespace}`);
    const server = { id: (await machine.ready()).status.serverID };
    await setNode(machine.name, "True");
    await first.stop();
    await machine.delete();
    await machine.patch({ metadata: { finalizers: null } });
    const manager = await startManager(ENABLED);

    await checks(manager, 2);
    expect(await gauge(manager), "its Machine still exists").toBe(0);
    await kube.delete(machines, machine);
    await checks(manager, 4);
    expect(await gauge(manager)).toBe(1);
    expect((await cluster.reaches("ServersOrphaned", "ServersAccountedFor")).message).toContain(`(${server.id})`);
    expect(exists(server), "its Node is Ready").toBe(true);

    const reads = () => project.requests.filter(({ path }) => path === `/servers/${server.id}`).map((r) => r.method);
    const firstCheck = project.faults.hold("GET /servers/{id}");
    await setNode(machine.name, "Unknown");
    await firstCheck.reached;
    await setNode(machine.name, "True");
    firstCheck.clear();
    await checks(manager, 2);
    const before = reads().length;
    await setNode(machine.name, "Unknown");
    await eventually(() => !exists(server), SLOW);
    expect(reads().slice(before), "the Ready Node restarted the count").toEqual(["GET", "GET", "GET", "DELETE"]);

    await eventually(async () => (await said("OrphanDeleted")).length === 1);
    expect((await said("OrphanFound")).map(({ count }) => count)).toEqual([1]);
    await eventually(async () => (await gauge(manager)) === 0 && !(await cluster.condition("ServersAccountedFor")));
    expect(project.servers.map(({ name }) => name)).toEqual([`live-${namespace}`]);
  });

  test("leaves a young server alone, and never touches an unknown ID or a protected server", async ({
    aWorkingCluster,
    project,
    startManager,
    clock,
    elapse,
  }) => {
    const manager = await startManager(ENABLED);
    const { cluster, addServer, said, exists } = await aWorkingCluster();
    await allReady(await cluster.addMachines("w", 5));
    const [unknown, guarded] = [addServer("unknown", { id: "0123456789abcdef" }), addServer("guarded")];
    project.asUser("POST", `/servers/${guarded.id}/actions/change_protection`, { delete: true, rebuild: true });
    await checks(manager, 1);
    await elapse(CHECK - 1.5 * MINUTE);
    const young = addServer("young", { role: "control-plane" });
    const bornAtMs = clock.now();

    await eventually(() => !exists(young), SLOW);

    const writes = project.writes().filter(({ time }) => time > bornAtMs);
    expect(writes.map(({ method, path }) => `${method} ${path}`)).toEqual([
      `POST /servers/${young.id}/actions/shutdown`,
      `DELETE /servers/${young.id}`,
    ]);
    expect(writes[0].time - Date.parse(young.created)).toBeGreaterThanOrEqual(15 * MINUTE);
    const found = await said("OrphanFound");
    expect(found.map(({ message }) => message.split(" ")[2]).toSorted()).toEqual(["guarded", "young"]);
    const reportedAt = found.find(({ message }) => message.includes("young")).firstTimestamp;
    expect(Date.parse(reportedAt) - Date.parse(young.created)).toBeGreaterThanOrEqual(2 * MINUTE - 1000);
    expect([exists(unknown), exists(guarded)]).toEqual([true, true]);
  });

  test("only reports by default, at no request's cost, and does nothing when disabled", async ({
    aWorkingCluster,
    project,
    startManager,
    elapse,
  }) => {
    const disabled = await startManager({ flags: ["--orphan-collector=disabled"] });
    const { cluster, addServer, said } = await aWorkingCluster();
    const server = addServer("stray");
    await elapse(2 * CHECK);
    expect(await said("OrphanFound")).toEqual([]);
    expect(await cluster.condition("ServersAccountedFor")).toBeUndefined();
    expect(disabled.logs()).toContain('"orphanCollector":"disabled"');
    await disabled.stop();

    const manager = await startManager();
    await cluster.reaches("ServersOrphaned", "ServersAccountedFor");
    await checks(manager, 1);
    const [sent, version] = [project.requests.length, (await cluster.get()).metadata.resourceVersion];
    await checks(manager, 4);

    expect(await gauge(manager)).toBe(1);
    expect(manager.logs().match(new RegExp(`stray \\(${server.id}\\) carries`, "g"))).toHaveLength(1);
    expect((await said("OrphanFound")).map(({ count }) => count)).toEqual([1]);
    expect((await cluster.get()).metadata.resourceVersion).toBe(version);
    const routes = new Set(project.requests.slice(sent).map(({ method, route }) => `${method} ${route}`));
    expect([...routes].toSorted(), "the inventory's own resync").toEqual([
      "GET /load_balancers",
      "GET /networks",
      "GET /servers",
    ]);
  });

  test("advances nothing while paused, or while Hetzner or the workload cluster cannot be read", async ({
    aWorkingCluster,
    project,
    startManager,
  }) => {
    const manager = await startManager(ENABLED);
    const { cluster, proxy, addServer, said, exists } = await aWorkingCluster();
    await cluster.pause();
    const server = addServer("stray");
    await checks(manager, 4);
    expect(await said("OrphanFound")).toEqual([]);

    proxy.block();
    await cluster.pause(false);
    await checks(manager, 4);
    expect([await gauge(manager), exists(server)]).toEqual([1, true]);
    expect(manager.logs().match(/Cannot check for orphans/g)).toHaveLength(1);

    const outage = project.faults.fail("GET /servers*", { code: "unavailable", times: Infinity });
    proxy.open();
    await checks(manager, 4);
    expect(exists(server)).toBe(true);

    outage.clear();
    await eventually(() => !exists(server), SLOW);
    const answered = project.requests.filter(({ path, status }) => path === `/servers/${server.id}` && status < 300);
    expect(answered.map(({ method }) => method)).toEqual(["GET", "GET", "GET", "DELETE"]);
  });

  test("removes the load balancer and certificate of a Service that has gone", async ({
    aWorkingCluster,
    project,
    kube,
    namespace,
    startManager,
  }) => {
    const manager = await startManager(ENABLED);
    const { identity } = await aWorkingCluster();
    const service = await kube.create(services, {
      metadata: { namespace, name: "web" },
      spec: { ports: [{ port: 80 }] },
    });
    for (const [name, uid] of [
      ["kept", service.metadata.uid],
      ["orphan", "gone"],
    ]) {
      const labels = { ...clusterLabels(identity), ...roleLabels("service-load-balancer", uid) };
      const { certificate } = project.asUser("POST", "/certificates", {
        name,
        type: "managed",
        domain_names: [`${name}.example`],
        labels: { ...labels, ...roleLabels("certificate") },
      });
      const https = aService(443, { protocol: "https", http: { certificates: [certificate.id] } });
      project.asUser("POST", "/load_balancers", aLoadBalancer(name, { labels, services: [https] }));
    }

    await eventually(async () => (await gauge(manager, "load_balancer")) === 1, SLOW);
    await eventually(() => project.certificates.length === 1, SLOW);

    expect(project.certificates[0].name).toBe("kept");
    expect(project.loadBalancers.map(({ labels }) => labels[LABEL.part])).toEqual([undefined, service.metadata.uid]);
  });

  test("a copy from a stale backup reports the conflict, and harms no server it has no machine for", async ({
    aWorkingCluster,
    project,
    startManager,
  }) => {
    const manager = await startManager(ENABLED);
    const firewalls = { workers: { rules: [] } };
    const { cluster, addServer, said } = await aWorkingCluster({ firewalls });
    // The original goes on: it adds servers, and then opens a port.
    const [{ id: firewall }] = project.firewalls;
    const newer = ["newer-1", "newer-2"].map((name) => addServer(name, { firewalls: [{ firewall }] }));
    const { message } = await cluster.reaches("OwnershipConflict", "ServersAccountedFor");
    const rules = [{ direction: "in", protocol: "tcp", port: "443", source_ips: ["0.0.0.0/0"] }];
    project.asUser("POST", `/firewalls/${firewall}/actions/set_rules`, { rules });
    const written = project.writes().length;

    await checks(manager, 5);
    expect(message).toContain(`newer-1 (${newer[0].id}), newer-2 (${newer[1].id})`);
    expect(await said("OrphanCollectorStopped")).toHaveLength(1);
    expect(await gauge(manager)).toBe(2);
    expect(project.writes().slice(written)).toEqual([]);

    await cluster.delete();
    const blocked = await cluster.reaches("ServersRemain");
    expect(project.servers.map(({ name }) => name)).toEqual(["newer-1", "newer-2"]);
    expect([project.loadBalancers, project.firewalls, project.networks].map(({ length }) => length)).toEqual([1, 1, 1]);

    await confirm(cluster, blocked.message);
    await cluster.gone();
    expect(project.leftovers()).toEqual([]);
  });

  test("leaves a server whose machine was seen to go to the cluster's deletion", async ({
    aCluster,
    project,
    manager: _manager,
  }) => {
    const cluster = await (await aCluster()).provisioned();
    const machine = await cluster.addMachine("forced");
    await machine.ready();
    await cluster.pause();
    await machine.reaches("Paused", "Paused");
    await machine.delete();
    await machine.patch({ metadata: { finalizers: null } });
    await cluster.pause(false);
    await cluster.reaches("ServersOrphaned", "ServersAccountedFor");

    await cluster.remove();

    expect(project.leftovers()).toEqual([]);
  });

  test("goes on once the user confirms that many orphans are real", async ({
    aWorkingCluster,
    project,
    namespace,
    startManager,
  }) => {
    await startManager(ENABLED);
    const { cluster, addServer } = await aWorkingCluster();
    for (const name of ["old-1", "old-2"]) addServer(name);

    await confirm(cluster, (await cluster.reaches("OwnershipConflict", "ServersAccountedFor")).message);

    await eventually(() => project.servers.length === 1, SLOW);
    expect(project.servers[0].name).toBe(`live-${namespace}`);
  });
});
