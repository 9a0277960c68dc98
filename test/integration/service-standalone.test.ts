import { expect } from "vitest";
import { ingressOf, services } from "../../cloud-controller/service/services.ts";
import { LABEL } from "../../hetzner/ownership.ts";
import {
  addNetwork,
  addServer,
  installCloudController,
  registerNode,
  startInProcessCloudController,
} from "../support/cloud-controller.ts";
import { eventually, test } from "../support/fixtures.ts";
import { namespaces } from "../support/resources.ts";

test("standalone, a Service gets and loses its load balancer under the shipped permissions and HCCM's variables", async ({
  workload,
  simulator,
  project,
  cleanup,
}) => {
  const { kube } = workload;
  const server = addServer(project, "worker", { networks: [addNetwork(project).id] });
  await registerNode(workload, "worker");
  const env = {
    HCLOUD_TOKEN: project.token,
    HCLOUD_NETWORK: "pods",
    HCLOUD_NETWORK_DISABLE_ATTACHED_CHECK: "true",
    HCLOUD_LOAD_BALANCERS_LOCATION: "hel1",
    HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP: "true",
  };
  const running = await startInProcessCloudController({ ...(await installCloudController(workload)), simulator, env });
  cleanup.add(() => running.stop());
  const metadata = { namespace: "default", name: "web" };
  await kube.create(services, { metadata, spec: { type: "LoadBalancer", ports: [{ port: 80 }] } });

  const clusterID = (await kube.get(namespaces, { name: "kube-system" })).metadata.uid;
  await eventually(async () => {
    const targets = [{ server: { id: server.id }, use_private_ip: true }];
    expect(project.loadBalancers).toMatchObject([
      { location: { name: "hel1" }, labels: { [LABEL.clusterID]: clusterID }, targets },
    ]);
    expect(ingressOf(await kube.get(services, metadata))[0].ip).toBe(project.loadBalancers[0].public_net.ipv4.ip);
  });

  await kube.delete(services, metadata);
  await eventually(async () => expect(await kube.get(services, metadata)).toBeUndefined());
  expect(project.loadBalancers).toEqual([]);
});
