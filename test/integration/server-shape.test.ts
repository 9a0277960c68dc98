import { randomBytes } from "node:crypto";
import { gunzipSync } from "node:zlib";
import { describe, expect } from "vitest";
import {
  allReady,
  BARE_CLUSTER,
  becomes,
  FULL_CLUSTER,
  JOIN_SECRET,
  sent,
  serverNamed,
  targetNames,
  test,
} from "../support/scenario/index.ts";

test.override({ clockSpeed: 40 });

const bare = async (aCluster) => (await aCluster({ spec: BARE_CLUSTER })).provisioned();

describe.concurrent("images", () => {
  test("gives each server the image of its type's architecture", async ({
    aCluster,
    manager: _manager,
    project,
    simulator,
  }) => {
    const labels = { "caph-image-name": "talos", os: "talos" };
    const [x86, arm] = ["x86", "arm"].map((architecture) => project.addSnapshot({ labels, architecture }).id);
    const system = (architecture) =>
      project.images.find((image) => image.name === "ubuntu-24.04" && image.architecture === architecture).id;
    const selector = { imageName: undefined, imageSelector: { matchLabels: { os: "talos" } } };
    simulator.catalogue.sellOut("cx33");
    const cases = [
      [{ type: "cx23" }, system("x86")],
      [{ type: "cax11" }, system("arm")],
      [{ type: "cax11", imageName: "talos" }, arm],
      [{ type: "cx23", ...selector }, x86],
      [{ type: "cx33", fallbackTypes: ["cax11"], ...selector }, arm],
      [{ type: "cx23", imageName: undefined, imageID: x86 }, x86],
    ];
    const cluster = await bare(aCluster);
    for (const [index, [spec]] of cases.entries()) await cluster.addMachine(`m-${index}`, { spec });

    const statuses = (await allReady(cluster.machines)).map(({ status }) => status);
    expect(statuses.map(({ imageID }) => imageID)).toEqual(cases.map(([, id]) => id));
    expect(statuses.map(({ serverID }) => project.server(serverID).image.id)).toEqual(cases.map(([, id]) => id));
  });

  test("takes the newest of a selector's matches, and refuses a name that two have", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const labels = { "caph-image-name": "talos" };
    const [older, newer] = [project.addSnapshot({ labels }).id, project.addSnapshot({ labels }).id];
    const cluster = await bare(aCluster);
    const named = await cluster.addMachine("named", { spec: { imageName: "talos" } });
    const spec = { imageName: undefined, imageSelector: { matchLabels: labels } };
    expect((await (await cluster.addMachine("selected", { spec })).ready()).status.imageID).toBe(newer);
    expect((await named.reaches("ImageAmbiguous")).message).toContain(`${newer} and ${older}`);
    expect(project.servers).toHaveLength(1);
  });
});

describe.concurrent("public networking", () => {
  test("gives a private server its network before it boots, and targets it there", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const booted = [];
    project.onGuest(({ type, addresses }) => type === "booted" && booted.push(addresses));
    const cluster = await (await aCluster({ spec: { firewalls: { controlPlane: { rules: [] } } } })).provisioned();
    const spec = { publicNetwork: { enableIPv4: false, enableIPv6: false } };
    const { status } = await (await cluster.addMachine("cp", { controlPlane: true, spec })).ready();

    expect(booted).toEqual([{ private: [status.addresses[0].address] }]);
    expect(status.addresses.map(({ type }) => type)).toEqual(["InternalIP"]);
    await becomes(() => targetNames(project), ["cp"]);
    expect(project.loadBalancers[0].targets[0].use_private_ip).toBe(true);
    expect(project.writes().filter((request) => request.status >= 400)).toEqual([]);
  });

  test("warns of an IPv6-only server at admission, and adds IPv4 where there is no network", async ({
    aCluster,
    manager: _manager,
    kubectl,
    project,
  }) => {
    const spec = { type: "cx23", imageName: "ubuntu-24.04", publicNetwork: { enableIPv4: false } };
    const input = JSON.stringify({
      apiVersion: "infrastructure.cluster.x-k8s.io/v1beta2",
      kind: "HetznerMachineTemplate",
      metadata: { name: "ipv6" },
      spec: { template: { spec } },
    });
    await expect(kubectl(["create", "--warnings-as-errors", "-f", "-"], { input })).rejects.toThrow(
      /enableIPv4.*cannot reach an IPv4 endpoint/,
    );
    await (await (await bare(aCluster)).addMachine("worker", { spec })).ready();
    expect(serverNamed(project, "worker").public_net.ipv4).not.toBeNull();
  });

  test("passes a primary IP to the replacement, and it outlives the cluster", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const { primary_ip: ip } = project.asUser("POST", "/primary_ips", {
      name: "egress",
      type: "ipv4",
      location: "fsn1",
    });
    const cluster = await bare(aCluster);
    const spec = { publicNetwork: { enableIPv6: false, primaryIPs: [{ name: "egress" }] } };
    const addresses = [{ type: "ExternalIP", address: ip.ip }];
    const old = await cluster.addMachine("old", { spec });
    expect((await old.ready()).status.addresses).toEqual(addresses);
    const replacement = await cluster.addMachine("new", { spec });
    await replacement.reaches("PrimaryIPUnavailable");

    await old.remove();
    expect((await replacement.ready()).status.addresses).toEqual(addresses);
    await cluster.remove();
    expect(project.leftovers()).toEqual([`primary_ip ${ip.id} (egress)`]);
    expect(project.refusedCreates()).toEqual([]);
  });
});

describe.concurrent("limits of size", () => {
  test("compresses 40 KiB only for cloud-init, and otherwise names size and limit", async ({
    aCluster,
    manager,
    project,
    elapse,
  }) => {
    const cluster = await bare(aCluster);
    const filler = JOIN_SECRET.padEnd(40 * 1024, " x");
    const value = `## template: jinja\n#cloud-config\n# ${filler}`;
    const fits = await cluster.addMachine("cloud-init", { bootstrap: { value, format: "cloud-config" } });
    const refused = [
      await cluster.addMachine("ignition", { bootstrap: { value: JSON.stringify({ filler }), format: "ignition" } }),
      await cluster.addMachine("talos", { bootstrap: { value: `version: v1alpha1\n# ${filler}` } }),
      await cluster.addMachine("dense", {
        bootstrap: { value: `#cloud-config\n# ${randomBytes(30_720).toString("base64")}` },
      }),
    ];
    const { status } = await fits.ready();
    expect(gunzipSync(Buffer.from(project.userData(status.serverID), "base64")).toString()).toBe(value);
    for (const machine of refused) {
      expect((await machine.reaches("BootstrapDataInvalid")).message).toMatch(/has 409\d\d bytes.*32768/);
      expect(JSON.stringify(await machine.get())).not.toContain(JOIN_SECRET);
    }
    await elapse(70_000);
    expect(sent(project, "POST /servers")).toBe(1);
    expect(manager.logs()).not.toContain(JOIN_SECRET);
  });

  test("derives valid, distinct names from a cluster name of 63 characters", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const name = "c".repeat(63);
    const firewalls = { controlPlane: { rules: [] }, workers: { rules: [] } };
    const hcloudPlacementGroups = [...FULL_CLUSTER.hcloudPlacementGroups, { name: "other" }];
    const cluster = await (await aCluster({ name, spec: { firewalls, hcloudPlacementGroups } })).provisioned();
    const objects = await allReady(await cluster.addMachines(`${name}-md.0`, 2));

    const { servers, firewalls: walls, placementGroups, networks, loadBalancers } = project;
    const names = [servers, walls, placementGroups, networks, loadBalancers].flat().map((each) => each.name);
    expect(new Set(names).size).toBe(8);
    expect(names).toEqual(Array(8).fill(expect.stringMatching(/^[a-z0-9][a-z0-9-]{0,61}[a-z0-9]$/)));
    expect(new Set(objects.map(({ spec }) => spec.providerID))).toEqual(
      new Set(servers.map(({ id }) => `hcloud://${id}`)),
    );
    await cluster.remove();
    expect(project.leftovers()).toEqual([]);
  });
});
