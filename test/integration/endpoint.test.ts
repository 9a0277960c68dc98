import { describe, expect } from "vitest";
import { ALLOW_EMPTY_ENDPOINT_ANNOTATION } from "../../api/names.ts";
import { clusters } from "../../controllers/shared/objects/index.ts";
import {
  allReady,
  BARE_CLUSTER,
  becomes,
  sent,
  serverNamed,
  targetNames,
  test,
  userLoadBalancer,
  userNetwork,
} from "../support/scenario/index.ts";

test.override({ clockSpeed: 50 });

const controlPlane = { controlPlane: true };
const ports = (project) =>
  project.loadBalancers[0].services.map((each) => `${each.listen_port}>${each.destination_port}`).toSorted();

describe.concurrent("the API load balancer", () => {
  test("always has a healthy target while control planes roll", async ({
    aCluster,
    manager: _manager,
    project,
    simulator,
  }) => {
    const cluster = await (await aCluster()).provisioned();
    const old = await cluster.addMachines("old", 3, controlPlane);
    await becomes(() => targetNames(project), ["old-0", "old-1", "old-2"]);
    const healthyCounts = new Set();
    const stop = simulator.onExchange(() => {
      const healthy = project.loadBalancers[0].targets.filter((each) => each.health_status[0].status === "healthy");
      healthyCounts.add(healthy.length);
    });
    for (const [index, machine] of old.entries()) {
      await (await cluster.addMachine(`new-${index}`, controlPlane)).ready();
      await machine.drain();
      await becomes(() => targetNames(project).includes(machine.name), false);
      expect(serverNamed(project, machine.name).status).toBe("running");
      await machine.delete();
    }
    await becomes(() => targetNames(project), ["new-0", "new-1", "new-2"]);
    stop();
    expect(Math.min(...healthyCounts)).toBeGreaterThanOrEqual(2);
  });

  test("keeps the last healthy target until its successor is healthy", async ({
    aCluster,
    manager: _manager,
    project,
    elapse,
  }) => {
    const cluster = await (await aCluster()).provisioned();
    project.onGuest(
      ({ type, id, name }) => type === "booted" && name === "new" && project.setTargetHealth(id, "unhealthy"),
    );
    const old = await cluster.addMachine("old", controlPlane);
    await cluster.addMachine("new", controlPlane);
    await becomes(() => targetNames(project), ["new", "old"]);
    await old.drain();
    await elapse(60_000);
    expect(targetNames(project)).toEqual(["new", "old"]);
    project.setTargetHealth(serverNamed(project, "new").id, undefined);
    await becomes(() => targetNames(project), ["new"]);
  });

  test("never swaps an address that is lost", async ({ aCluster, manager: _manager, project }) => {
    const cluster = await (await aCluster()).provisioned();
    const endpoint = (await cluster.get()).spec.controlPlaneEndpoint;
    project.asUser("DELETE", `/load_balancers/${project.loadBalancers[0].id}`);
    expect((await cluster.reaches("EndpointLost")).message).toContain(endpoint.host);
    expect(sent(project, "POST /load_balancers")).toBe(1);

    userLoadBalancer(project, "elsewhere");
    await cluster.patch({ spec: { controlPlaneLoadBalancer: { name: "elsewhere" } } });
    await cluster.reaches("EndpointLost");
    expect((await cluster.get()).spec.controlPlaneEndpoint).toEqual(endpoint);
  });

  test("replaces the one behind a DNS name, and says so", async ({ aCluster, manager: _manager, project, eventOf }) => {
    const controlPlaneEndpoint = { host: "api.example.com", port: 443 };
    const cluster = await (await aCluster({ spec: { controlPlaneEndpoint } })).provisioned();
    await cluster.addMachine("cp", controlPlane);
    await becomes(() => targetNames(project), ["cp"]);
    project.asUser("DELETE", `/load_balancers/${project.loadBalancers[0].id}`);

    expect(await eventOf("LoadBalancerReplaced")).toContain("Point api.example.com at");
    await becomes(() => targetNames(project), ["cp"]);
    expect(ports(project)).toEqual(["443>6443"]);
    expect((await cluster.ready()).spec.controlPlaneEndpoint).toEqual(controlPlaneEndpoint);
  });

  test("publishes its IPv6 address, and reaches servers without a network in public", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const spec = { hcloudNetwork: undefined, controlPlaneLoadBalancer: { region: "fsn1", addressType: "IPv6" } };
    const cluster = await (
      await aCluster({ spec, clusterSpec: { clusterNetwork: { apiServerPort: 8443 } } })
    ).provisioned();
    const host = project.loadBalancers[0].public_net.ipv6.ip;
    expect((await cluster.get()).spec.controlPlaneEndpoint).toEqual({ host, port: 8443 });
    await cluster.addMachine("cp", controlPlane);
    await becomes(() => project.loadBalancers[0].targets.map((target) => target.use_private_ip), [false]);
  });

  test.for([
    ["its own network", []],
    ["a network with several subnets", ["10.0.0.0/24", "10.0.1.0/24"]],
  ])("is private only in %s", async ([_where, ranges], { aCluster, manager: _manager, project }) => {
    const existing = ranges.length > 0 ? { id: userNetwork(project, "office", ranges).id } : undefined;
    const controlPlaneLoadBalancer = { region: "fsn1", addressType: "Private" };
    const cluster = await aCluster({ spec: { controlPlaneLoadBalancer, hcloudNetwork: { enabled: true, existing } } });
    const { host } = (await cluster.ready()).spec.controlPlaneEndpoint;
    expect(host).toMatch(/^10\.0\.0\./);
    expect(project.loadBalancers[0]).toMatchObject({ public_net: { enabled: false }, private_net: [{ ip: host }] });
    expect(project.writes().find(({ route }) => route === "/load_balancers").body.public_interface).toBe(false);
    await cluster.remove();
    expect(project.leftovers()).toHaveLength(existing ? 1 : 0);
  });

  test("follows changes to the spec", async ({ aCluster, manager: _manager, project }) => {
    const extraServices = [{ listenPort: 9345, destinationPort: 9345 }];
    const cluster = await aCluster({ spec: { controlPlaneLoadBalancer: { region: "fsn1", extraServices } } });
    await cluster.ready();
    expect(ports(project)).toEqual(["6443>6443", "9345>9345"]);
    const change = {
      type: "lb21",
      algorithm: "least_connections",
      enableProxyProtocol: true,
      healthCheck: { protocol: "https", path: "/readyz", retries: 2 },
      extraServices: [{ protocol: "http", listenPort: 80, destinationPort: 8080 }],
    };
    await cluster.patch({ spec: { controlPlaneLoadBalancer: change } });
    await becomes(() => project.loadBalancers[0].algorithm.type, "least_connections");
    await cluster.ready();

    const [balancer] = project.loadBalancers;
    expect([balancer.load_balancer_type.name, ...ports(project)]).toEqual(["lb21", "6443>6443", "80>8080"]);
    expect(balancer.services.find((each) => each.listen_port === 6443)).toMatchObject({
      proxyprotocol: true,
      health_check: { protocol: "http", retries: 2, http: { path: "/readyz", tls: true } },
    });
    const writes = project.writes().length;
    await cluster.patch({ spec: { controlPlaneRegions: ["nbg1", "fsn1"] } });
    expect((await cluster.ready()).status.failureDomains.map(({ name }) => name)).toEqual(["fsn1", "nbg1"]);
    expect(project.writes()).toHaveLength(writes);
  });
});

describe.concurrent("a load balancer of the user's", () => {
  const service = (port, destination) => ({
    protocol: "tcp",
    listen_port: port,
    destination_port: destination,
    proxyprotocol: false,
    health_check: { protocol: "tcp", port: destination, interval: 15, timeout: 10, retries: 3 },
  });

  test("is waited for, serves one cluster, and is returned as it was found", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const controlPlaneLoadBalancer = { name: "front", extraServices: [{ listenPort: 9345, destinationPort: 9345 }] };
    const cluster = await aCluster({ spec: { controlPlaneLoadBalancer } });
    expect((await cluster.reaches("LoadBalancerNotFound")).message).toContain('"front"');
    const services = [service(80, 8080), service(9345, 1234)];
    const found = userLoadBalancer(project, "front", {
      services,
      labels: { team: "blue" },
      load_balancer_type: "lb21",
    });
    await cluster.provisioned();
    await cluster.addMachine("cp", controlPlane);
    await becomes(() => targetNames(project), ["cp"]);
    expect((await cluster.get()).spec.controlPlaneEndpoint.host).toBe(found.public_net.ipv4.ip);
    expect(ports(project)).toEqual(["6443>6443", "80>8080", "9345>9345"]);

    const rival = await aCluster({ name: "rival", spec: { controlPlaneLoadBalancer: { id: found.id } } });
    await rival.reaches("LoadBalancerInUse");
    await rival.remove();
    await cluster.remove();
    expect(project.loadBalancers).toEqual([found]);
    expect(project.leftovers()).toHaveLength(1);
  });

  test("says when it cannot reach a control plane", async ({ aCluster, manager: _manager, project }) => {
    const { id } = userLoadBalancer(project, "front", { network: userNetwork(project, "other", ["10.0.9.0/24"]).id });
    const cluster = await (await aCluster({ spec: { controlPlaneLoadBalancer: { id } } })).provisioned();
    await cluster.addMachine("cp", { ...controlPlane, spec: { publicNetwork: { enableIPv4: false } } });
    expect((await cluster.reaches("TargetUnreachable", "LoadBalancerUpToDate")).message).toContain("reach cp.");
  });
});

describe.concurrent("no load balancer", () => {
  test("takes a DNS name, and creates only servers", async ({ aCluster, manager: _manager, project }) => {
    const cluster = await (await aCluster({ spec: BARE_CLUSTER })).provisioned();
    await allReady([await cluster.addMachine("cp", controlPlane)]);
    expect(project.writes().map(({ route }) => route)).toEqual(["/servers"]);
  });

  // Kamaji patches the HetznerCluster before it waits for it. Cluster API copies other providers' into the Cluster.
  test.for(["HetznerCluster", "Cluster"])(
    "is provisioned once a hosted control plane's endpoint reaches the %s",
    async (kind, { aCluster, manager: _manager, kube }) => {
      const annotations = { [ALLOW_EMPTY_ENDPOINT_ANNOTATION]: "true" };
      const cluster = await aCluster({ annotations, spec: { controlPlaneLoadBalancer: undefined } });
      await cluster.reaches("WaitingForEndpoint");
      expect((await cluster.get()).status.initialization).toBeUndefined();

      const patch = { spec: { controlPlaneEndpoint: { host: "hosted.example.com", port: 443 } } };
      await (kind === "Cluster" ? kube.mergePatch(clusters, cluster, patch) : cluster.patch(patch));
      expect((await cluster.ready()).status.initialization).toEqual({ provisioned: true });
    },
  );
});
