import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { ANNOTATION_PREFIX } from "../../cloud-controller/service/annotations.ts";
import { ingressOf, services } from "../../cloud-controller/service/services.ts";
import { clusters } from "../../controllers/shared/objects/index.ts";
import { secrets } from "../../runtime/index.ts";
import { nodes } from "../support/resources.ts";
import { eventually, test } from "../support/scenario/index.ts";
import { aLoadBalancer, aNetwork, aSubnet } from "../support/simulator-session.ts";

test("Services' load balancers go with the cluster while its API is down, and none is made meanwhile", async ({
  aCluster,
  manager,
  project,
  workload,
  kube,
  namespace,
  idle,
}) => {
  const mine = project.asUser("POST", "/load_balancers", aLoadBalancer("mine")).load_balancer;
  const service = { enabled: true, allowedLoadBalancerNames: ["mine"], defaults: { usePrivateIP: true } };
  const cluster = await aCluster({
    spec: {
      cloudController: { service },
      skipCreatingHetznerSecretInWorkloadCluster: true,
      firewalls: { workers: { rules: [] } },
    },
  });
  const value = readFileSync(workload.kubeconfig).toString("base64");
  await kube.create(secrets, {
    metadata: { namespace, name: "prod-kubeconfig", labels: { "cluster.x-k8s.io/cluster-name": "prod" } },
    data: { value },
  });
  await cluster.provisioned();
  const { providerID } = (await (await cluster.addMachine("worker")).ready()).spec;
  await workload.kube.create(nodes, { metadata: { name: "worker" }, spec: { providerID } });

  const addService = (name, given = {}) => {
    const annotations = Object.fromEntries(
      Object.entries<string>(given).map(([key, text]) => [ANNOTATION_PREFIX + key, text]),
    );
    return workload.kube.create(services, {
      metadata: { namespace: "default", name, annotations },
      spec: { type: "LoadBalancer", ports: [{ port: 443 }] },
    });
  };
  const managed = {
    protocol: "https",
    "certificate-type": "managed",
    "http-managed-certificate-domains": "example.com",
  };
  await Promise.all([
    addService("plain"),
    addService("going"),
    addService("secure", managed),
    addService("borrower", { ...managed, name: "mine" }),
  ]);
  const working = () =>
    project.loadBalancers.filter((each) => each.services[0]?.listen_port === 443 && each.targets[0]?.use_private_ip);
  await eventually(() => expect(working()).toHaveLength(4));
  expect(project.certificates).toHaveLength(2);

  // Cluster API deletes the HetznerCluster last, so the controllers outlive the Cluster's deletion.
  const starts = () => manager.logs().split("Starting the cloud controllers").length;
  const [startsBefore, writesBefore] = [starts(), project.writes().length];
  await kube.mergePatch(clusters, cluster, { metadata: { finalizers: ["cluster.cluster.x-k8s.io/test"] } });
  await kube.delete(clusters, cluster);
  await eventually(() => starts() > startsBefore);
  await addService("late");
  await workload.kube.delete(services, { namespace: "default", name: "going" });
  await eventually(async () =>
    expect(await workload.kube.get(services, { namespace: "default", name: "going" })).toBeUndefined(),
  );
  await idle(manager);

  await workload.stop();
  project.faults.fail("DELETE /firewalls/{id}", { code: "resource_in_use", times: 2 });
  await cluster.remove();
  expect(project.leftovers()).toEqual([`load_balancer ${mine.id} (mine)`]);
  expect(project.loadBalancers).toEqual([mine]);
  expect(
    project
      .writes()
      .slice(writesBefore)
      .filter(({ method, route }) => method === "POST" && !route.includes("{id}")),
  ).toEqual([]);
});

test("a Service joins the cluster's subnet, among Services that are too large for one page", async ({
  aCluster,
  startManager,
  project,
  workload,
  kube,
  namespace,
}) => {
  const subnets = [aSubnet("10.0.1.0/24"), aSubnet("10.0.2.0/24")];
  const { id } = project.asUser("POST", "/networks", aNetwork("mine", { subnets })).network;
  const annotations = { filler: "x".repeat(200_000) };
  for (let index = 0; index < 90; index += 1) {
    const metadata = { namespace: "default", name: `large-${index}`, annotations };
    await workload.kube.create(services, { metadata, spec: { ports: [{ port: 80 }] } });
  }
  await startManager();
  const cluster = await aCluster({
    spec: {
      cloudController: { service: { enabled: true } },
      hcloudNetwork: { enabled: true, existing: { id }, subnetCidrBlock: "10.0.1.0/24" },
    },
  });
  await kube.create(secrets, {
    metadata: { namespace, name: "prod-kubeconfig", labels: { "cluster.x-k8s.io/cluster-name": "prod" } },
    data: { value: readFileSync(workload.kubeconfig).toString("base64") },
  });
  await cluster.provisioned();
  const metadata = { namespace: "default", name: "web" };
  await workload.kube.create(services, { metadata, spec: { type: "LoadBalancer", ports: [{ port: 80 }] } });
  await eventually(
    async () => expect(ingressOf(await workload.kube.get(services, metadata)).at(-1)?.ip).toMatch(/^10\.0\.1\./),
    { timeoutMs: 60_000 },
  );
});
