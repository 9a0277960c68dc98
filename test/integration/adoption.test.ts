import { expect } from "vitest";
import { machines } from "../../controllers/shared/objects/index.ts";
import { createLogger, getCondition, Informer, secrets } from "../../runtime/index.ts";
import { namespaces } from "../support/resources.ts";
import { atV1beta1, buildCaphCloud, CaphCluster, GROUP, writesBeyondLabels } from "../support/scenario/caph.ts";
import { allReady, eventually, ownedBy, setToken, test } from "../support/scenario/index.ts";

test.override({ clockSpeed: 50 });

const OURS = "caphz.cluster.x-k8s.io/";
const ID = `${OURS}cluster-id`;
const everything = (project) => [
  ...project.networks,
  ...project.loadBalancers,
  ...project.placementGroups,
  ...project.servers,
];
const targets = (project) => project.loadBalancers[0].targets.map(({ server, ip }) => server?.id ?? ip.ip);

/** Collects the name of each object that is ever seen without Ready and provisioned. */
async function watchReadiness(handles, clock, cleanup) {
  const unready = new Set();
  const stop = new AbortController();
  cleanup.add(() => stop.abort());
  for (const { kube, resource, namespace, name } of handles) {
    const logger = createLogger({ level: "error" });
    const informer = new Informer({ kube, resource, namespace, clock, logger, fieldSelector: `metadata.name=${name}` });
    informer.onChange(({ object: { status } }) => {
      const ready = getCondition(status.conditions ?? status.deprecated.v1beta1.conditions, "Ready");
      if (ready?.status !== "True" || !status.initialization.provisioned) unready.add(name);
    });
    void informer.run(stop.signal);
    await informer.synced;
  }
  return unready;
}

async function otherNamespace(kube, namespace) {
  await kube.create(namespaces, { metadata: { name: `${namespace}-b` } });
  return `${namespace}-b`;
}

test.for([
  { how: "in one go", crashes: [] },
  { how: "with the manager killed twice", crashes: ["PUT /load_balancers/{id}", "PUT /servers/{id}"] },
])(
  "adopts a running cluster $how, then rolls, scales and deletes it",
  async ({ crashes }, { kube, namespace, project, startManager, clock, cleanup, idle }) => {
    const cluster = await CaphCluster.leftBehind({ kube, namespace, project }, { older: crashes.length > 0 });
    const old = await cluster.caphMachine("cp-0", { controlPlane: true });
    const worker = await cluster.caphMachine("md-0", { older: true });
    const before = everything(project);
    const { spec } = await cluster.get();
    const unready = await watchReadiness([cluster, old, worker], clock, cleanup);

    for (const route of crashes) {
      const fault = project.faults.hold(route);
      const doomed = await startManager();
      await fault.reached;
      await doomed.kill();
      fault.clear();
    }
    const manager = await startManager();
    await cluster.adopted();
    await allReady([old, worker]);
    await idle(manager);

    expect(writesBeyondLabels(project)).toEqual([]);
    expect(project.writes()).toHaveLength(before.length);
    expect(project.requestCounts()["GET /servers/{id}"]).toBeUndefined();
    const adopted = await cluster.get();
    const { clusterID } = adopted.spec;
    expect(everything(project)).toMatchObject(
      before.map(({ id, name, labels }) => ({ id, name, labels: { ...labels, [ID]: clusterID } })),
    );
    expect(adopted.spec).toEqual({ ...spec, clusterID });
    expect([...unready]).toEqual([]);
    for (const { metadata, status } of [adopted, await old.get(), await worker.get()]) {
      expect(metadata.finalizers).toEqual([`${OURS}cleanup`]);
      expect(JSON.stringify(status)).not.toMatch(/<nil>|HCloudToken|LoadBalancerReady|ServerAvailable|deprecated"/);
    }

    const next = await cluster.addMachine("cp-1", { kind: "HCloudMachine", controlPlane: true });
    await cluster.patch({ spec: { hcloudPlacementGroups: [{ name: "control-plane" }, { name: "md" }] } });
    await cluster.ready();
    const added = await cluster.addMachine("md-1", { kind: "HCloudMachine", spec: { placementGroupName: "md" } });
    const [{ status }] = await allReady([next, added]);
    await Promise.all([old.remove(), worker.remove()]);
    expect(targets(project)).toEqual([status.serverID]);
    expect(project.servers.map(({ labels }) => labels)).toMatchObject([
      { ...cluster.cloud.labels, "machine.caph-name": "cp-1", machine_type: "control_plane" },
      { ...cluster.cloud.labels, "machine.caph-name": "md-1", machine_type: "worker" },
    ]);
    expect(project.placementGroups[1]).toMatchObject({ name: `${cluster.name}-md`, labels: cluster.cloud.labels });

    await cluster.remove();
    expect(project.leftovers()).toEqual([]);
    await eventually(async () =>
      expect((await kube.get(secrets, { namespace, name: "hcloud" })).metadata.finalizers).toBeUndefined(),
    );
  },
);

test("finishes machines that were booting, being deleted or under remediation", async ({
  kube,
  namespace,
  project,
  startManager,
}) => {
  const cluster = await CaphCluster.leftBehind({ kube, namespace, project });
  const [leaving, gone, sick] = [
    await cluster.caphMachine("leaving", { older: true }),
    await cluster.caphMachine("gone"),
    await cluster.caphMachine("sick"),
  ];
  await Promise.all([leaving.delete(), gone.delete()]);
  project.asUser("DELETE", `/servers/${gone.serverID}`);
  const remediations = atV1beta1("HCloudRemediation");
  const labels = { "cluster.x-k8s.io/cluster-name": cluster.name };
  const metadata = { namespace, name: sick.name, labels, ownerReferences: ownedBy(await kube.get(machines, sick)) };
  await kube.create(remediations, { metadata, spec: { strategy: { retryLimit: 1, timeout: "180s" } } });
  const status = { phase: "Waiting", retryCount: 1, lastRemediated: "2025-01-01T00:00:00Z" };
  await kube.mergePatch(remediations, metadata, { status }, { subresource: "status" });
  const booting = await cluster.caphMachine("booting", { caught: "booting", controlPlane: true });
  const created = await cluster.caphMachine("created", { caught: "created" });

  await startManager();

  await Promise.all([leaving.gone(), gone.gone()]);
  const [, { spec }] = await allReady([booting, created]);
  expect(spec.providerID).toBe(`hcloud://${created.serverID}`);
  await eventually(() => expect(targets(project)).toEqual([booting.serverID]));
  await eventually(async () =>
    expect(getCondition((await kube.get(machines, sick)).status.conditions, "OwnerRemediated").status).toBe("False"),
  );
  expect(writesBeyondLabels(project).toSorted()).toEqual([
    `DELETE /servers/${leaving.serverID}`,
    `POST /load_balancers/${cluster.cloud.balancer.id}/actions/add_target`,
  ]);
});

test("finishes deleting a cluster, and gives back a load balancer that CAPH claimed by name", async ({
  kube,
  namespace,
  project,
  simulator,
  startManager,
}) => {
  const cloud = buildCaphCloud(project);
  const spec = { controlPlaneLoadBalancer: { region: "fsn1", name: cloud.balancer.name } };
  const cluster = await CaphCluster.leftBehind({ kube, namespace, project }, { cloud, spec });
  await cluster.caphMachine("cp-0", { controlPlane: true });
  const bareMetal = { type: "ip", ip: { ip: simulator.robot.addAccount().addServer().server_ip } };
  project.asUser("POST", `/load_balancers/${cloud.balancer.id}/actions/add_target`, bareMetal);
  await cluster.delete();

  await startManager();

  await cluster.gone();
  expect(project.leftovers()).toEqual([`load_balancer ${cloud.balancer.id} (${cloud.balancer.name})`]);
  expect(project.loadBalancers[0].labels).toEqual({});
  expect(project.loadBalancers[0].services).toEqual(cloud.balancer.services);
  expect(targets(project)).toEqual([bareMetal.ip.ip]);
});

test("finds a moved cluster's resources, keeps what was tuned by hand, and waits out an empty budget", async ({
  kube,
  namespace,
  project,
  startManager,
  eventOf,
}) => {
  const extraServices = [{ protocol: "tcp", listenPort: 8132, destinationPort: 8132 }];
  const spec = {
    controlPlaneEndpoint: { host: "api.example.com", port: 443 },
    controlPlaneLoadBalancer: { region: "fsn1", extraServices },
  };
  const options = { spec, withoutStatus: true, metadata: { finalizers: [] } };
  const cluster = await CaphCluster.leftBehind({ kube, namespace, project }, options);
  const machine = await cluster.caphMachine("cp-0", { controlPlane: true, withoutStatus: true });
  const stray = cluster.caphServer("stray");
  const act = (command, body) =>
    project.asUser("POST", `/load_balancers/${cluster.cloud.balancer.id}/actions/${command}`, body);
  const [service] = cluster.cloud.balancer.services;
  act("add_service", { ...service, listen_port: 8132, destination_port: 30_000 });
  act("update_service", { ...service, proxyprotocol: true });
  act("disable_public_interface", {});
  project.budget.spend();

  await startManager();

  await cluster.adopted();
  await machine.ready();
  expect(writesBeyondLabels(project)).toEqual([]);
  expect(everything(project).filter(({ labels }) => !labels[ID])).toMatchObject([{ id: stray.id }]);
  expect(await eventOf("NotAdopted")).toContain(stray.name);
});

test("gives a fresh cluster of the same name nothing, and never deletes the other's resources", async ({
  kube,
  namespace,
  project,
  startManager,
  aCluster,
}) => {
  const theirs = await CaphCluster.leftBehind({ kube, namespace: await otherNamespace(kube, namespace), project });
  await theirs.caphMachine("md-0");
  const before = everything(project);
  const spec = { controlPlaneEndpoint: { host: "192.0.2.1", port: 443 } };
  await startManager();

  const fresh = await (await aCluster({ name: theirs.name, spec })).provisioned();
  await (await fresh.addMachine(`${theirs.name}-md-0`, { kind: "HCloudMachine" })).ready();
  expect(await fresh.condition("Adopted")).toBeUndefined();
  expect(project.networks).toHaveLength(2);
  await fresh.remove();

  expect(everything(project)).toEqual(before);
  expect(project.writes().filter(({ written }) => before.some(({ id }) => written.includes(id)))).toEqual([]);
});

test("adopts for neither of two clusters that share a load balancer, until one gives up its claim", async ({
  kube,
  namespace,
  project,
  startManager,
}) => {
  const cloud = buildCaphCloud(project);
  const elsewhere = await otherNamespace(kube, namespace);
  const first = await CaphCluster.leftBehind({ kube, namespace, project }, { cloud });
  const second = await CaphCluster.leftBehind({ kube, namespace: elsewhere, project }, { cloud });
  await Promise.all([startManager(), startManager({ flags: [`--namespace=${elsewhere}`] })]);

  expect(await first.reaches("ResourceShared", "Adopted")).toMatchObject({
    status: "False",
    message: expect.stringContaining(`HetznerCluster ${elsewhere}/${cloud.name}`),
  });
  expect((await second.reaches("ResourceShared", "Adopted")).status).toBe("False");
  expect((await first.condition()).status).toBe("True");
  expect(project.writes()).toEqual([]);

  await second.patch({ metadata: { finalizers: null, annotations: { "cluster.x-k8s.io/paused": "" } } });
  await kube.delete(second.resource, second);
  await first.patch({ metadata: { labels: { looked: "again" } } });
  await first.adopted();
});

test("uses a network that has two clusters' labels, and never deletes it", async ({
  kube,
  namespace,
  project,
  startManager,
}) => {
  const cluster = await CaphCluster.leftBehind({ kube, namespace, project });
  const { network } = cluster.cloud;
  const labels = { ...network.labels, "caph-cluster-other": "owned" };
  project.asUser("PUT", `/networks/${network.id}`, { labels });
  await startManager();

  await cluster.adopted("ResourceShared");
  await (await cluster.addMachine("md-0", { kind: "HCloudMachine" })).ready();
  expect(project.servers[0].private_net[0].network).toBe(network.id);
  await cluster.remove();

  expect(everything(project)).toMatchObject([{ id: network.id }]);
  expect(project.networks[0].labels).toEqual(labels);
});

test("changes nothing while paused, with another project's token, or without evidence", async ({
  kube,
  namespace,
  project,
  simulator,
  startManager,
}) => {
  const cluster = await CaphCluster.leftBehind({ kube, namespace, project });
  const machine = await cluster.caphMachine("md-0");
  const { labels } = project.server(machine.serverID);
  project.asUser("PUT", `/servers/${machine.serverID}`, { labels: {} });
  await setToken(kube, namespace, simulator.addProject().token);
  await cluster.pause();
  await startManager();

  await cluster.reaches("Paused", "Adopted");
  expect(simulator.requests).toEqual([]);
  await cluster.pause(false);
  await cluster.reaches("ProjectMismatch", "Adopted");
  await setToken(kube, namespace, project.token);
  expect((await cluster.reaches("EvidenceMissing", "Adopted")).message).toContain(machine.name);
  expect(simulator.requests.filter(({ method }) => method !== "GET")).toEqual([]);
  expect((await machine.get()).metadata.finalizers).toEqual([`${GROUP}/hcloudmachine`]);

  project.asUser("PUT", `/servers/${machine.serverID}`, { labels });
  await cluster.patch({ metadata: { labels: { looked: "again" } } });
  await cluster.adopted();
});

test("adopts and hands back the machines of a managed-by cluster, and never writes to the cluster", async ({
  kube,
  namespace,
  project,
  startManager,
}) => {
  const metadata = { finalizers: [], annotations: { "cluster.x-k8s.io/managed-by": "terraform" } };
  const cluster = await CaphCluster.leftBehind({ kube, namespace, project }, { metadata });
  const [kept, removed] = [await cluster.caphMachine("md-0"), await cluster.caphMachine("md-1")];
  const [before, { labels }] = [await cluster.get(), project.server(kept.serverID)];
  await startManager();

  await allReady([kept, removed]);
  await removed.remove();
  expect(await cluster.get()).toEqual(before);
  expect(everything(project).filter((each) => each.labels[ID])).toMatchObject([{ id: kept.serverID }]);

  await cluster.patch({ metadata: { annotations: { [`${OURS}release`]: "true" } } });
  await kept.reaches("Released", "Released");
  expect((await kept.get()).metadata.finalizers).toEqual([`${GROUP}/hcloudmachine`]);
  expect(project.server(kept.serverID).labels).toEqual(labels);
});
