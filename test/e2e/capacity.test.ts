import { expect, test } from "vitest";
import { hetznerMachinePools, infraMachines, ours } from "../../controllers/shared/objects/index.ts";
import { isConditionTrue, secrets } from "../../runtime/index.ts";
import { eventually } from "../support/eventually.ts";
import { generateCluster } from "../support/local-template.ts";
import { applyManifests } from "../support/manifests.ts";
import { kubeadmConfigs, machinePools, machines, nodes } from "../support/resources.ts";
import { stackForTest } from "../support/stack-for-test.ts";

const namespace = "default";
const pool = { namespace, name: "one-mp-0" };
const until = (check) => eventually(check, { timeoutMs: 300_000, intervalMs: 500 });

async function readyMachines(kube, nodepool) {
  const all = await kube.list(machines, { namespace, labelSelector: `nodepool=${nodepool}` });
  expect(
    all.filter(({ status }) => !isConditionTrue(status?.conditions, "Ready")).map(({ metadata }) => metadata.name),
  ).toEqual([]);
  return all.map(({ metadata }) => metadata.name);
}

/** Follows each change of a Machine of the pool, and records the fewest that were ready at once from now on. */
async function watchAvailability(kube, signal) {
  const selection = { namespace, labelSelector: `nodepool=${pool.name}`, signal };
  const { value: page } = await kube.pages(machines, selection).next();
  const ready = new Set(page.items.map(({ metadata }) => metadata.name));
  const record = { fewest: ready.size };
  const watch = { ...selection, resourceVersion: page.resourceVersion, idleDeadlineMs: 900_000, timeoutSeconds: 900 };
  const follow = ({ type, object: { metadata, status } }) => {
    if (type === "BOOKMARK") return;
    const isReady = type !== "DELETED" && !metadata.deletionTimestamp && isConditionTrue(status?.conditions, "Ready");
    ready[isReady ? "add" : "delete"](metadata.name);
    record.fewest = Math.min(record.fewest, ready.size);
  };
  void kube
    .watch(machines, watch, follow)
    .catch(() => {})
    .finally(() => (record.ended = true));
  return record;
}

async function rotateJoinToken(kube, workload) {
  const data = async () => (await kube.get(secrets, pool)).data.value;
  const before = await data();
  const [id] = (await kube.get(kubeadmConfigs, pool)).spec.joinConfiguration.discovery.bootstrapToken.token.split(".");
  await workload.delete(secrets, { namespace: "kube-system", name: `bootstrap-token-${id}` });
  await kube.mergePatch(kubeadmConfigs, pool, { metadata: { annotations: { nudged: "" } } });
  await until(async () => (await data()) !== before);
}

async function poolLifecycle({ management, project, guests }, signal) {
  const { kube, caphz } = management;
  const servers = () => project.servers.filter(({ name }) => name.startsWith(pool.name));
  const images = () => servers().map(({ image }) => image.name);
  const settled = (count, image) =>
    until(async () => {
      expect(images()).toEqual(Array.from({ length: count }, () => image));
      expect(await readyMachines(kube, pool.name)).toHaveLength(count);
      expect((await kube.get(machinePools, pool)).spec.providerIDList).toEqual(
        servers()
          .map(({ id }) => `hcloud://${id}`)
          .toSorted(),
      );
    });
  await until(async () =>
    expect((await kube.get(hetznerMachinePools, pool)).status).toMatchObject({
      ready: true,
      replicas: 0,
      capacity: { cpu: "2" },
    }),
  );

  await kube.mergePatch(machinePools, pool, { spec: { replicas: 25 } });
  await settled(25, "ubuntu-24.04");

  const availability = await watchAvailability(kube, signal);
  let most = 0;
  project.onGuest(() => (most = Math.max(most, servers().length)));
  const change = { strategy: { maxSurge: 10, maxUnavailable: 3 }, template: { spec: { imageName: "next" } } };
  const creating = project.faults.hold("POST /servers", { when: ({ body }) => body.name.startsWith(pool.name) });
  await kube.mergePatch(hetznerMachinePools, pool, { spec: change });
  await creating.reached;
  await caphz.running[0].stop("SIGKILL");
  creating.clear();
  await caphz.start();
  await settled(25, "next");
  expect(availability).toEqual({ fewest: 22 });
  expect(most).toBeLessThanOrEqual(35);

  // A new join token must not roll the pool again: the creates are counted at the end.
  const workload = await guests.workload({ name: "one" });
  await rotateJoinToken(kube, workload.kube);
  await kube.mergePatch(machinePools, pool, { spec: { replicas: 3 } });
  await settled(3, "next");
  expect(availability).toEqual({ fewest: 3 });

  await kube.delete(machinePools, pool);
  await until(async () => !(await kube.get(machinePools, pool)));
  const ofPool = async (client, resource) =>
    (await client.list(resource)).map(({ metadata }) => metadata.name).filter((name) => name.startsWith(pool.name));
  await until(async () => {
    expect(servers()).toEqual([]);
    expect(project.placementGroups.filter(({ name }) => name.includes("mp-0"))).toHaveLength(1);
    for (const kind of [machines, infraMachines("HetznerMachine"), hetznerMachinePools])
      expect(await ofPool(kube, kind)).toEqual([]);
    expect(await ofPool(workload.kube, nodes)).toEqual([]);
  });
  expect(
    project.requests.filter(
      ({ route, body, written }) => route === "/servers" && written.length > 0 && body.name.startsWith(pool.name),
    ),
  ).toHaveLength(50);
}

async function healing({ management: { kube, kubectl }, project, guests }) {
  const workers = () =>
    until(async () => {
      const names = await readyMachines(kube, "one-md-0");
      expect(names).toHaveLength(2);
      return names;
    });
  const [hung, deleted] = (await workers()).map((name) => project.servers.find((server) => server.name === name));
  const checks = { unhealthyNodeConditions: [{ type: "Ready", status: "Unknown", timeoutSeconds: 1 }] };
  await kubectl([
    "patch",
    "machinehealthcheck",
    "one-md-0",
    "--type=merge",
    `--patch=${JSON.stringify({ spec: { checks } })}`,
  ]);
  const commands = () =>
    project
      .writes()
      .filter(({ path }) => path.startsWith(`/servers/${hung.id}`))
      .map(({ route }) => route);
  const noRequests = async () => expect(await kube.list(ours("HetznerRemediation"))).toEqual([]);

  guests.hang(hung.id);
  await until(() => commands().length > 0);
  await until(noRequests);
  expect(await workers()).toContain(hung.name);

  project.asUser("DELETE", `/servers/${deleted.id}`);
  await until(async () => !(await kube.get(machines, { namespace, name: deleted.name })));
  expect(await workers()).toContain(hung.name);
  await until(noRequests);
  expect(commands()).toEqual(["/servers/{id}/actions/reboot"]);
}

test("under real Cluster API a health check heals workers, and a pool grows, rolls, shrinks and goes", async ({
  signal,
}) => {
  const stack = await stackForTest({ flags: ["--leader-elect=false"] });
  stack.simulator.catalogue.addImage("next");
  await stack.createCluster({ name: "one", workers: 2 });
  const flavor = await generateCluster(stack.management.clusterctl, { name: "one", flavor: "machine-pool" });
  await applyManifests(
    stack.management,
    flavor.filter(({ metadata }) => metadata.name === pool.name),
  );
  const groups = ["control-plane", "md-0", "mp-0"].map((name) => ({ name }));
  await stack.management.kube.mergePatch(
    ours("HetznerCluster"),
    { namespace, name: "one" },
    { spec: { hcloudPlacementGroups: groups } },
  );

  await Promise.all([healing(stack), poolLifecycle(stack, signal)]);
});
