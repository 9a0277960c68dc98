import { describe, expect } from "vitest";
import { clusters, ours } from "../../controllers/shared/objects/index.ts";
import { eventually, Handle, ownedBy, test } from "../support/scenario/index.ts";
import { TestPool } from "../support/scenario/pool.ts";

const published = (cpu, memory, disk, architecture) => ({
  capacity: { cpu, memory, "ephemeral-storage": disk },
  nodeInfo: { architecture, operatingSystem: "linux" },
});

describe.concurrent("scale from zero", () => {
  test("templates and pools publish the least that any permitted type offers", async ({
    manager: _manager,
    aCluster,
    cleanup,
    kube,
    namespace,
    project,
  }) => {
    const cluster = await (await aCluster()).provisioned();
    const ownerReferences = ownedBy(await kube.get(clusters, cluster));
    const template = async (kind, name, spec, metadata = { ownerReferences }) => {
      await kube.create(ours(kind), {
        metadata: { namespace, name, ...metadata },
        spec: { template: { spec: { imageName: "ubuntu-24.04", ...spec } } },
      });
      return new Handle(kube, ours(kind), namespace, name);
    };
    const listed = await template("HetznerMachineTemplate", "listed", {
      type: "cpx32",
      fallbackTypes: ["ccx13", "retired"],
    });
    const caph = await template("HCloudMachineTemplate", "caph", { type: "cax21" });
    const unknown = await template("HetznerMachineTemplate", "unknown", { type: "cx99" });
    const unused = await template("HetznerMachineTemplate", "unused", { type: "cx23" }, {});
    const pool = await TestPool.create(cluster, cleanup, {
      replicas: 0,
      spec: { type: undefined, requirements: { minCPU: 8, architectures: ["arm"] } },
    });

    expect((await listed.ready()).status).toMatchObject(published("2", "7477Mi", "72G", "amd64"));
    expect((await caph.ready()).status).toMatchObject(published("4", "7477Mi", "72G", "arm64"));
    expect((await unknown.reaches("ServerTypeNotFound")).message).toContain("cx99");
    await unused.reaches("WaitingForCluster");
    await eventually(async () =>
      expect((await pool.get()).status).toMatchObject({ replicas: 0, ...published("8", "15055Mi", "144G", "arm64") }),
    );
    expect((await kube.get({ ...caph.resource, version: "v1beta1" }, caph)).status).toMatchObject(
      published("4", "7477Mi", "72G", "arm64"),
    );
    expect(project.requestCounts()["GET /server_types"]).toBeLessThanOrEqual(2);

    await pool.changeTemplate({ requirements: null, type: "cx23" });
    await eventually(async () =>
      expect((await pool.get()).status).toMatchObject(published("2", "3688Mi", "36G", "amd64")),
    );
  });

  test("the autoscaler's role reads what publishes capacity, and no more", async ({ kubectl, namespace }) => {
    await kubectl([
      "create",
      "rolebinding",
      "autoscaler",
      "--clusterrole=caphz-cluster-autoscaler-role",
      `--user=${namespace}`,
    ]);
    const rules = () => kubectl(["auth", "can-i", "--list", `--as=${namespace}`]);

    await eventually(async () =>
      expect(
        (await rules())
          .match(/^\S+\.x-k8s\.io .*/gm)
          ?.map((line) => line.replace(/\..*\[/, " ["))
          .toSorted(),
      ).toEqual([
        "hcloudmachinetemplates [get list watch]",
        "hetznermachinepools [get list watch]",
        "hetznermachinetemplates [get list watch]",
      ]),
    );
  });
});
