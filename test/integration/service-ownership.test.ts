import { expect } from "vitest";
import { FINALIZER } from "../../cloud-controller/service/services.ts";
import { clusterLabels, LABEL, roleLabels } from "../../hetzner/ownership.ts";
import { selfSignedCertificate } from "../../runtime/self-signed.ts";
import { eventually } from "../support/fixtures.ts";
import { garble } from "../support/odd-replies.ts";
import { targetsOf, test } from "../support/service-cluster.ts";
import { aLoadBalancer, aServer, aService } from "../support/simulator-session.ts";

const HCCM = "hcloud-ccm/service-uid";
const addBalancer = (project, name, fields) =>
  project.asUser("POST", "/load_balancers", aLoadBalancer(name, fields)).load_balancer;
const targets = (...servers) => servers.map(({ id }) => ({ type: "server", server: { id } }));

/** A Service and its load balancer as HCCM leaves them. */
async function leftByHCCM(cluster, project, name, { annotations, servers = [], ingress }) {
  const { metadata, spec } = await cluster.addService(name, annotations);
  const { nodePort } = spec.ports[0];
  const services = [aService(nodePort, { listen_port: 80 })];
  const balancer = addBalancer(project, name, {
    labels: { [HCCM]: metadata.uid, team: "web" },
    services,
    targets: targets(...servers),
  });
  const status = { loadBalancer: { ingress: ingress ?? [{ ip: balancer.public_net.ipv4.ip }] } };
  await cluster.patch(name, { metadata: { finalizers: [FINALIZER] }, status }, "status");
  return balancer;
}

test.concurrent.for([{ mode: "standalone" }, { mode: "hosted", hosted: {} }])(
  "takes over what HCCM made, with its address, $mode",
  async ({ hosted }, { cluster, project }) => {
    const servers = [await cluster.addNode()];
    const plain = await leftByHCCM(cluster, project, "plain", { servers });
    const hostname = "app.example.com";
    const annotations = {
      hostname,
      "certificate-type": "managed",
      "http-managed-certificate-domains": hostname,
      "http-managed-certificate-name": "site",
    };
    const named = await leftByHCCM(cluster, project, "named", { servers, annotations, ingress: [{ hostname }] });
    project.asUser("POST", "/certificates", {
      name: "site",
      type: "managed",
      domain_names: [hostname],
      labels: { [HCCM]: named.labels[HCCM] },
    });
    await leftByHCCM(cluster, project, "going", { servers });
    const going = cluster.remove("going");
    await eventually(async () => expect((await cluster.service("going")).metadata.deletionTimestamp).toBeDefined());
    await cluster.start({ hosted });
    await going;

    const labels = clusterLabels(cluster.identity);
    await eventually(() => {
      expect(project.loadBalancers).toMatchObject(
        [plain, named].map((old) => ({ ...old, labels: { ...old.labels, ...labels } })),
      );
      expect(project.certificates).toMatchObject([{ name: "site", labels }]);
    });
    expect(project.writes().filter(({ method }) => method === "POST")).toEqual([]);
    await Promise.all([cluster.remove("plain"), cluster.remove("named")]);
    expect([...project.loadBalancers, ...project.certificates]).toEqual([]);
  },
);

test.concurrent("hosted, HCCM's label alone takes over nothing, until the name is allowed", async ({
  cluster,
  project,
}) => {
  await cluster.addNode();
  const stranger = project.asUser("POST", "/servers", aServer("stranger")).server;
  const first = await leftByHCCM(cluster, project, "first", { ingress: [{ ip: "192.0.2.1" }] });
  const second = await leftByHCCM(cluster, project, "second", {
    servers: [stranger],
    ingress: [{ hostname: "app.example.com" }],
  });
  await cluster.start({ hosted: {} });
  for (const name of ["first", "second"])
    await cluster.warned(name, /LoadBalancerNotAllowed: .*allowedLoadBalancerNames/);
  await cluster.remove("second");
  expect(project.writes()).toEqual([]);

  await cluster.start({ hosted: { allowedLoadBalancerNames: ["first"] } });
  await eventually(async () => expect((await cluster.ingress("first"))[0].ip).toBe(first.public_net.ipv4.ip));
  expect(project.loadBalancers[1]).toEqual(second);
});

test.concurrent("a load balancer that a Service names is borrowed, and handed back", async ({ cluster, project }) => {
  cluster.addNetwork();
  const node = await cluster.addNode();
  await cluster.start({ hosted: {} });
  await cluster.addService("first");
  await cluster.served("first");
  const mine = addBalancer(project, "mine", { labels: { team: "web" }, load_balancer_type: "lb21" });
  await cluster.addService("web", { name: "mine", "use-private-ip": "true" });
  await cluster.warned("web", /LoadBalancerNotAllowed: The cluster may not use the load balancer "mine"/);
  expect(project.loadBalancers[1]).toEqual(mine);

  await cluster.start({ hosted: { allowedLoadBalancerNames: ["mine"] } });
  const borrowed = await cluster.served("web");
  expect(borrowed).toMatchObject({
    id: mine.id,
    load_balancer_type: { name: "lb21" },
    labels: { [LABEL.borrowedBy]: cluster.identity.id },
  });
  expect(borrowed.labels).not.toHaveProperty([LABEL.clusterID]);
  expect(targetsOf(borrowed)).toEqual([node.id]);

  await cluster.addService("rival", { name: "mine" });
  await cluster.warned("rival", /LoadBalancerNameTaken: .*another Service/);
  await cluster.remove("rival");
  await cluster.remove("web");
  expect(project.loadBalancers[1]).toEqual(mine);
});

test.concurrent.for(["standalone", "hosted"])(
  "no name reaches an API load balancer or another cluster's, %s",
  async (mode, { cluster, project }) => {
    await cluster.addNode();
    const other = { id: "0123456789abcdef", namespace: "other", name: "prod" };
    const stranger = project.asUser("POST", "/servers", aServer("stranger")).server;
    const fieldsByName = {
      "own-api": { labels: { ...clusterLabels(cluster.identity), ...roleLabels("api-load-balancer") } },
      "brought-api": { labels: { [LABEL.usedBy]: cluster.identity.id } },
      "caph-api": { labels: { "caph-cluster-prod": "owned" } },
      owned: { labels: { ...clusterLabels(other), ...roleLabels("service-load-balancer", "uid") } },
      borrowed: { labels: { [LABEL.borrowedBy]: other.id } },
      hccm: { labels: { [HCCM]: "another" }, targets: targets(stranger) },
    };
    const names = Object.keys(fieldsByName);
    const before = names.map((name) => addBalancer(project, name, fieldsByName[name]));
    await cluster.start({ hosted: mode === "hosted" ? { allowedLoadBalancerNames: names } : undefined });

    await Promise.all(
      names.map(async (name) => {
        await cluster.addService(name, { name });
        await cluster.warned(name, new RegExp(`LoadBalancerNameTaken: The name "${name}" is taken`));
        await cluster.remove(name);
      }),
    );
    expect(project.writes()).toEqual([]);
    expect(project.loadBalancers).toEqual(before);
  },
);

test.concurrent("like-named clusters and Services stay apart, whatever their Nodes claim", async ({
  newCluster,
  project,
}) => {
  const [one, two] = [await newCluster(), await newCluster()];
  const servers = [await one.addNode(), await two.addNode()];
  await one.registerNode(`${one.namespace}-impostor`, `hcloud://${servers[1].id}`);
  for (const cluster of [one, two]) {
    await cluster.start({ hosted: {} });
    await cluster.addService("web");
  }
  const balancers = [await one.served("web"), await two.served("web")];
  expect(balancers.map(targetsOf)).toEqual(servers.map(({ id }) => [id]));
  await one.warned("web", /NodeSkipped: .*impostor/);

  await one.remove("web");
  expect(project.loadBalancers).toEqual([balancers[1]]);
  expect(project.writes().filter(({ path }) => path.includes(`/${balancers[1].id}`))).toEqual([]);
});

test.concurrent("hosted, Services keep to the allowed certificates and number of load balancers", async ({
  cluster,
  project,
}) => {
  await cluster.addNode();
  const upload = async (name) => {
    const { cert, key } = await selfSignedCertificate();
    return project.asUser("POST", "/certificates", { name, certificate: cert, private_key: key }).certificate;
  };
  const [allowed, secret] = [await upload("allowed"), await upload("secret")];
  await cluster.start({ hosted: { allowedCertificates: [{ name: "allowed" }], maxLoadBalancers: 2 } });
  await cluster.addService("by-id", { protocol: "https", "http-certificates": `${allowed.id},${secret.id}` });
  await cluster.addService("by-name", { protocol: "https", "http-certificates": "secret" });
  for (const name of ["by-id", "by-name"]) await cluster.warned(name, /CertificateNotAllowed: .*allowedCertificates/);
  expect(project.writes()).toEqual([]);

  await cluster.annotate("by-id", { "http-certificates": String(allowed.id) });
  expect((await cluster.served("by-id")).services[0].http.certificates).toEqual([allowed.id]);
  await cluster.annotate("by-id", {
    "certificate-type": "managed",
    "http-managed-certificate-name": "secret",
    "http-managed-certificate-domains": "example.com",
  });
  await cluster.warned("by-id", /InvalidAnnotation: .*http-managed-certificate-name/);

  await Promise.all(["a", "b"].map((name) => cluster.addService(name)));
  await eventually(async () =>
    expect([await cluster.warnings("a"), await cluster.warnings("b")].flat().join()).toContain(
      "LoadBalancerLimitReached",
    ),
  );
  expect(project.loadBalancers).toHaveLength(2);
  await cluster.remove("by-id");
  await Promise.all(["a", "b"].map((name) => cluster.served(name)));
  expect(project.certificates).toEqual([allowed, secret]);
});

test.concurrent("a protected load balancer outlives its Service, without ports, and serves the next of its name", async ({
  cluster,
  project,
}) => {
  await cluster.addNode();
  await cluster.start({ hosted: {} });
  await cluster.addService("web", { name: "front" });
  const { id } = await cluster.served("web");
  project.asUser("POST", `/load_balancers/${id}/actions/change_protection`, { delete: true });
  await cluster.remove("web");
  await cluster.warned("web", /LoadBalancerKept: Load balancer front/);
  expect(project.loadBalancers).toMatchObject([{ id, protection: { delete: true }, services: [], targets: [] }]);

  await cluster.addService("web", { name: "front" });
  expect(await cluster.served("web")).toMatchObject({ id, services: [{ listen_port: 80 }] });
});

test.concurrent("an unreadable load balancer of HCCM's is neither made again nor left behind", async ({
  cluster,
  project,
}) => {
  const servers = [await cluster.addNode()];
  const kept = await leftByHCCM(cluster, project, "kept", { servers });
  await leftByHCCM(cluster, project, "going", { servers });
  garble(project, "load_balancer", ["kept", "going"], { labels: null });
  const going = cluster.remove("going");
  await eventually(async () => expect((await cluster.service("going")).metadata.deletionTimestamp).toBeDefined());
  await cluster.start({ hosted: {} });

  for (const name of ["kept", "going"]) await cluster.warned(name, /cannot read: labels/);
  expect(project.writes()).toEqual([]);

  project.faults.clear();
  await going;
  expect(project.loadBalancers.map(({ id }) => id)).toEqual([kept.id]);
});
