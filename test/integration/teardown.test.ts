// What a cluster's deletion removes and keeps, in the cases that an ordinary life never meets.
import { describe, expect } from "vitest";
import { hetznerClusters } from "../../controllers/shared/objects/index.ts";
import { LABEL, ownerLabels } from "../../hetzner/ownership.ts";
import { BARE_CLUSTER, test, userNetwork, userServer } from "../support/scenario/index.ts";

test.override({ clockSpeed: 40 });

const kindsLeft = (project) => project.leftovers().map((line) => line.split(" ")[0]);
const identityOf = async (cluster) => ({
  id: (await cluster.get()).spec.clusterID,
  namespace: cluster.namespace,
  name: cluster.name,
});

describe.concurrent("a cluster's deletion", () => {
  test.for([
    ["Retain", ["other", "ours"]],
    ["Delete", ["other"]],
  ])(
    "with volumeDeletionPolicy %s leaves the volumes %j",
    async ([policy, left], { aCluster, manager: _manager, project }) => {
      const cluster = await (await aCluster({ spec: { ...BARE_CLUSTER, volumeDeletionPolicy: policy } })).provisioned();
      const { id } = await identityOf(cluster);
      for (const [name, clusterID] of [
        ["other", "0123456789abcdef"],
        ["ours", id],
      ])
        project.asUser("POST", "/volumes", {
          name,
          size: 10,
          location: "fsn1",
          labels: { [LABEL.clusterID]: clusterID },
        });

      await cluster.remove();

      expect(project.volumes.map(({ name }) => name)).toEqual(left);
    },
  );

  test("keeps the network of a kept load balancer that has no other address", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const cluster = await (
      await aCluster({ spec: { controlPlaneLoadBalancer: { region: "fsn1", addressType: "Private" } } })
    ).provisioned();
    project.asUser("POST", `/load_balancers/${project.loadBalancers[0].id}/actions/change_protection`, {
      delete: true,
    });
    await cluster.patch({ spec: { controlPlaneLoadBalancer: { name: "kept" } } });
    await cluster.ready();

    await cluster.remove();

    expect(kindsLeft(project).toSorted()).toEqual(["load_balancer", "network"]);
    expect(project.loadBalancers[0]).toMatchObject({ public_net: { enabled: false }, private_net: [{}] });
  });

  test("keeps the subnet that it added once a stranger's server uses it", async ({
    aCluster,
    manager: _manager,
    project,
    eventOf,
  }) => {
    const { id } = userNetwork(project, "mine", []);
    const hcloudNetwork = { enabled: true, existing: { id }, createSubnet: true };
    const cluster = await (await aCluster({ spec: { ...BARE_CLUSTER, hcloudNetwork } })).provisioned();
    userServer(project, "stranger", { networks: [id] });

    await cluster.remove();

    expect(project.networks[0].subnets).toHaveLength(1);
    expect(await eventOf("ResourceKept")).toContain("10.0.0.0/24");
  });

  test("deletes a server without a machine only with the Cluster, and never a protected one", async ({
    aCluster,
    manager: _manager,
    project,
    kube,
  }) => {
    const cluster = await (await aCluster({ spec: BARE_CLUSTER })).provisioned();
    const labels = ownerLabels(await identityOf(cluster), { kind: "HetznerMachine", name: "lost" });
    const { id } = userServer(project, "lost", { labels });
    const protect = (on) =>
      project.asUser("POST", `/servers/${id}/actions/change_protection`, { delete: on, rebuild: on });
    protect(true);
    await cluster.patch({
      metadata: { annotations: { "caphz.cluster.x-k8s.io/orphans-confirmed-until": "2999-01-01T00:00:00Z" } },
    });

    await kube.delete(hetznerClusters, cluster);
    expect((await cluster.reaches("ServersRemain")).message).toContain("Delete the Cluster");
    await cluster.delete();
    await cluster.reaches("Protected");
    expect(project.servers).toHaveLength(1);

    protect(false);
    await cluster.gone();
    expect(project.leftovers()).toEqual([]);
  });
});
