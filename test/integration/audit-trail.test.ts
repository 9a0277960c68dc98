import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { services } from "../../cloud-controller/service/services.ts";
import { secrets } from "../../runtime/index.ts";
import {
  addNetwork,
  addServer,
  installCloudController,
  registerNode,
  startInProcessCloudController,
  whenEvent,
} from "../support/cloud-controller.ts";
import { eventually, FULL_CLUSTER, JOIN_SECRET, serverNamed, test } from "../support/scenario/index.ts";

const writesIn = (logs) =>
  logs
    .split("\n")
    .filter((line) => line.includes('"Write to Hetzner"'))
    .map((line) => JSON.parse(line));

async function eventsIn(kubectl) {
  const { items } = JSON.parse(await kubectl(["get", "events", "-o", "json"]));
  return items.map(({ involvedObject: { kind, name }, reason, message }) => `${kind}/${name} ${reason}: ${message}`);
}

test("each write of a cluster's life has a log line, and each change an Event that outlives its object", async ({
  aCluster,
  manager,
  project,
  kubectl,
  namespace,
}) => {
  const cluster = await (await aCluster({ spec: FULL_CLUSTER })).provisioned();
  const machine = await cluster.addMachine("cp", { controlPlane: true });
  await machine.ready();
  const [server, [balancer], [network]] = [serverNamed(project, "cp"), project.loadBalancers, project.networks];
  for (const algorithm of ["least_connections", "round_robin", "least_connections"]) {
    await cluster.patch({ spec: { controlPlaneLoadBalancer: { algorithm } } });
    await eventually(() => project.loadBalancers[0].algorithm.type === algorithm);
  }
  project.faults.fail("DELETE /networks/{id}", { code: "conflict" });
  project.faults.dropReply("DELETE /load_balancers/{id}");
  await machine.remove();
  await cluster.remove();

  const writes = writesIn(manager.logs());
  expect(writes).toHaveLength(project.writes().length);
  expect(writes.filter(({ key, kind, cluster: name }) => !(key && kind && name))).toEqual([]);
  const correlationID = expect.stringMatching(/^[0-9a-f]{16}$/);
  const ofMachine = {
    resource: "server",
    id: server.id,
    kind: "HetznerMachine",
    key: `${namespace}/cp`,
    correlationID,
  };
  for (const line of [
    { ...ofMachine, operation: "create", name: "cp", result: "success" },
    { ...ofMachine, operation: "delete", result: "success" },
    { operation: "delete", id: network.id, result: "refused", code: "conflict", correlationID },
    { operation: "delete", id: balancer.id, result: "unknown" },
  ])
    expect(writes).toContainEqual(expect.objectContaining(line));
  expect(manager.logs()).not.toContain(JOIN_SECRET);

  const [ofCluster, api] = [`HetznerCluster/${cluster.name}`, `load balancer ${balancer.name} (${balancer.id})`];
  await eventually(async () => {
    const events = await eventsIn(kubectl);
    expect(events).toEqual(
      expect.arrayContaining([
        expect.stringContaining(`${ofCluster} ResourceCreated: Created ${api}`),
        `${ofCluster} ResourceChanged: Changed ${api}: add_target type=server server=${server.id}.`,
        `${ofCluster} WriteUnconfirmed: Hetzner did not confirm delete of ${api}. It may have taken effect.`,
        `${ofCluster} ResourceDeleted: Deleted network ${network.name} (${network.id}).`,
        `HetznerMachine/cp ResourceDeleted: Deleted server cp (${server.id}).`,
      ]),
    );
    expect(events.filter((each) => each.includes("change_algorithm"))).toHaveLength(3);
    expect(events.filter((each) => /^HetznerMachine\/cp (ServerRunning|ResourceCreated)/.test(each))).toHaveLength(1);
  });
});

test("the standalone cloud controller leaves the same trail, and exports requests and budget", async ({
  workload,
  simulator,
  project,
  cleanup,
}) => {
  const server = addServer(project, "worker", { networks: [addNetwork(project).id] });
  await registerNode(workload, "worker", { providerID: `hcloud://${server.id}`, podCIDR: "10.244.1.0/24" });
  const env = { HCLOUD_TOKEN: project.token, HCLOUD_NETWORK: "pods", HCLOUD_NETWORK_DISABLE_ATTACHED_CHECK: "true" };
  const flags = ["--cluster-cidr=10.244.0.0/16"];
  const running = await startInProcessCloudController({
    ...(await installCloudController(workload)),
    simulator,
    env,
    flags,
  });
  cleanup.add(() => running.stop());
  const metadata = {
    namespace: "default",
    name: "web",
    annotations: { "load-balancer.hetzner.cloud/location": "fsn1" },
  };
  await workload.kube.create(services, { metadata, spec: { type: "LoadBalancer", ports: [{ port: 80 }] } });

  await whenEvent(workload, "worker", /ResourceChanged: Changed network pods .*add_route destination=10.244.1.0/);
  await whenEvent(workload, "web", /^EnsuredLoadBalancer/);
  const [{ id }] = project.loadBalancers;
  await workload.kube.delete(services, metadata);
  await whenEvent(workload, "web", new RegExp(`^ResourceDeleted: Deleted load balancer .*${id}`));

  const events = await eventsIn(workload.kubectl);
  expect(events.filter((each) => each.includes("Created load balancer"))).toHaveLength(1);
  const writes = writesIn(running.logs());
  expect(writes).toHaveLength(project.writes().length);
  expect(writes.at(-1)).toMatchObject({ operation: "delete", id, kind: "Service", key: "default/web" });
  const metrics = await running.metrics();
  expect(metrics).toContain('caphz_hetzner_requests_total{method="POST",route="/load_balancers",result="success"} 1');
  expect(metrics).toContain('caphz_hetzner_budget_limit_requests{project="kubernetes"} 3600');
  expect(metrics).toMatch(/^caphz_hetzner_budget_remaining_requests\{project="kubernetes"\} 3\d{3}$/m);
});

test("a hosted Service's certificate has its Events in the workload cluster", async ({
  aCluster,
  manager,
  workload,
  kube,
  namespace,
}) => {
  const spec = { cloudController: { service: { enabled: true } }, skipCreatingHetznerSecretInWorkloadCluster: true };
  const cluster = await aCluster({ spec });
  await kube.create(secrets, {
    metadata: { namespace, name: "prod-kubeconfig", labels: { "cluster.x-k8s.io/cluster-name": "prod" } },
    data: { value: readFileSync(workload.kubeconfig).toString("base64") },
  });
  await cluster.provisioned();
  const annotations = {
    "load-balancer.hetzner.cloud/protocol": "https",
    "load-balancer.hetzner.cloud/certificate-type": "managed",
    "load-balancer.hetzner.cloud/http-managed-certificate-domains": "example.com",
  };
  const metadata = { namespace: "default", name: "web", annotations };
  await workload.kube.create(services, { metadata, spec: { type: "LoadBalancer", ports: [{ port: 443 }] } });

  await whenEvent(workload, "web", /^ResourceCreated: Created certificate/);
  await workload.kube.delete(services, metadata);
  await whenEvent(workload, "web", /^ResourceDeleted: Deleted certificate/);

  expect(writesIn(manager.logs())).toContainEqual(
    expect.objectContaining({ resource: "certificate", cluster: `${namespace}/prod`, key: "default/web" }),
  );
});
