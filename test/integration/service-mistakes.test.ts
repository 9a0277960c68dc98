/** One mistake or failure stops only its part of a Service, and what can have no effect says so. */
import { expect } from "vitest";
import { selfSignedCertificate } from "../../runtime/self-signed.ts";
import { eventually } from "../support/fixtures.ts";
import { nodes } from "../support/resources.ts";
import { managed, targetsOf, test } from "../support/service-cluster.ts";

const ports = (...numbers) => ({ ports: numbers.map((port) => ({ name: `p${port}`, port })) });
const listening = (balancer) => balancer.services.map(({ listen_port }) => listen_port).toSorted((a, b) => a - b);

test.concurrent("targets and node ports follow while a certificate is missing, and no port opens without TLS", async ({
  cluster,
  project,
}) => {
  const old = await cluster.addNode();
  await cluster.start();
  await cluster.addService("web", {}, ports(443));
  await cluster.served("web");
  await cluster.annotate("web", { protocol: "https", "http-certificates": "absent" });
  await cluster.warned("web", /InvalidAnnotation: .*http-certificates names "absent"/);

  const fresh = await cluster.addNode();
  await cluster.removeNode(old);
  // The new name gives port 443 a new node port.
  const { spec } = await cluster.patch("web", {
    spec: {
      ports: [
        { name: "renamed", port: 443 },
        { name: "more", port: 8443 },
      ],
    },
  });
  await cluster.idle();
  expect(targetsOf(project.loadBalancers[0])).toEqual([fresh.id]);
  expect(project.loadBalancers[0].services).toMatchObject([
    { protocol: "tcp", listen_port: 443, destination_port: spec.ports[0].nodePort },
  ]);

  const { cert, key } = await selfSignedCertificate();
  project.asUser("POST", "/certificates", { name: "absent", certificate: cert, private_key: key });
  await eventually(() =>
    expect(project.loadBalancers[0].services).toMatchObject([{ protocol: "https" }, { protocol: "https" }]),
  );
});

test.concurrent.for([
  ["POST /load_balancers/{id}/actions/change_type", { type: "lb21" }],
  ["POST /load_balancers/{id}/actions/update_service", { "health-check-retries": "1" }],
  ["POST /load_balancers/{id}/actions/change_dns_ptr", { "ipv4-rdns": "a.example.com" }],
  ["PUT /load_balancers/{id}", { name: "renamed" }],
  ["POST /certificates", managed()],
  ["GET /certificates", { protocol: "https", "http-certificates": "site" }],
])("while Hetzner refuses %s, the other parts follow", async ([route, annotations], { cluster, project }) => {
  const old = await cluster.addNode();
  await cluster.start();
  await cluster.addService("web");
  await cluster.served("web");
  project.faults.fail(route, { code: "invalid_input", times: Infinity });
  await cluster.annotate("web", { ...annotations, "algorithm-type": "least_connections" });
  await cluster.warned("web", /SyncLoadBalancerFailed: A change of .* is held back.*invalid_input/);

  const fresh = await cluster.addNode();
  await cluster.removeNode(old);
  await eventually(() => {
    expect(targetsOf(project.loadBalancers[0])).toEqual([fresh.id]);
    expect(project.loadBalancers).toMatchObject([
      { algorithm: { type: "least_connections" }, services: [{ listen_port: 80 }] },
    ]);
  });
});

test.concurrent("a port and a target stay until their replacements stand", async ({ cluster, project }) => {
  const [blue, green] = [await cluster.addNode({}, { side: "blue" }), await cluster.addNode({}, { side: "green" })];
  await cluster.start();
  await cluster.addService("web", { "node-selector": "side=blue" });
  await cluster.served("web");
  for (const command of ["add_service", "add_target"])
    project.faults.fail(`POST /load_balancers/{id}/actions/${command}`, { code: "invalid_input", times: Infinity });
  await cluster.patch("web", { spec: ports(81) });
  await cluster.annotate("web", { "node-selector": "side=green" });
  await cluster.warned("web", /TargetRefused/);
  await cluster.idle();
  expect([listening(project.loadBalancers[0]), targetsOf(project.loadBalancers[0])]).toEqual([[80], [blue.id]]);

  project.faults.clear();
  await eventually(() =>
    expect([listening(project.loadBalancers[0]), targetsOf(project.loadBalancers[0])]).toEqual([[81], [green.id]]),
  );
});

test.concurrent("a target whose new path is refused gets its old one back", async ({ cluster, project }) => {
  cluster.addNetwork();
  await cluster.addNode();
  await cluster.start();
  await cluster.addService("web");
  await cluster.served("web");
  const when = ({ body }) => body.use_private_ip;
  project.faults.fail("POST /load_balancers/{id}/actions/add_target", { code: "invalid_input", times: Infinity, when });
  await cluster.annotate("web", { "use-private-ip": "true" });
  await cluster.warned("web", /TargetRefused/);
  await cluster.idle();
  expect(project.loadBalancers[0].targets).toMatchObject([{ use_private_ip: false }]);
});

test.concurrent("a selector that matches no Node waits for one, and too many ports leave the rest", async ({
  cluster,
  project,
}) => {
  const first = await cluster.addNode();
  await cluster.start();
  await cluster.addService("web");
  await cluster.served("web");
  await cluster.annotate("web", { "node-selector": "tier=edge" });
  await cluster.patch("web", { spec: ports(1, 2, 3, 4, 5, 80) });
  await cluster.warned("web", /node-selector is "tier=edge", which matches no Node/);
  await cluster.warned("web", /type must name a larger type: lb11 holds 5 ports/);
  await eventually(() => expect(listening(project.loadBalancers[0])).toEqual([1, 2, 3, 4, 80]));
  expect(targetsOf(project.loadBalancers[0])).toEqual([first.id]);

  const edge = await cluster.addNode({}, { tier: "edge" });
  await eventually(() => expect(targetsOf(project.loadBalancers[0])).toEqual([edge.id]));
});

test.concurrent("a Node without a provider ID is named, and becomes a target when it has one", async ({
  cluster,
  project,
  kube,
}) => {
  const server = await cluster.addNode();
  await kube.delete(nodes, server);
  await cluster.registerNode(server.name, undefined);
  await cluster.start({ hosted: {} });
  await cluster.addService("web");
  await cluster.warned("web", new RegExp(`NodeSkipped: .*${server.name}: It has no spec.providerID`));
  await kube.mergePatch(nodes, server, { spec: { providerID: `hcloud://${server.id}` } });
  await eventually(() => expect(targetsOf(project.loadBalancers[0])).toEqual([server.id]));
});

test.concurrent("an interval below the usual timeout is accepted, on a new and on a present port", async ({
  cluster,
  project,
}) => {
  await cluster.addNode();
  await cluster.start();
  await cluster.addService("web", { "health-check-interval": "5s" });
  expect((await cluster.served("web")).services).toMatchObject([{ health_check: { interval: 5, timeout: 5 } }]);
  await cluster.annotate("web", { "health-check-interval": "3s" });
  await eventually(() =>
    expect(project.loadBalancers[0].services).toMatchObject([{ health_check: { interval: 3, timeout: 3 } }]),
  );
  expect(await cluster.warnings("web")).toEqual([]);
});

test.concurrent("a target that someone else has just removed counts as removed", async ({ cluster, project, kube }) => {
  const [leaving] = [await cluster.addNode(), await cluster.addNode()];
  await cluster.start();
  await cluster.addService("web");
  await cluster.served("web");
  const race = project.faults.before("POST /load_balancers/{id}/actions/remove_target", ({ path, body }) =>
    project.asUser("POST", path.replace(/^\/v1/, ""), body),
  );
  await kube.delete(nodes, leaving);
  await race.reached;
  await cluster.idle();
  expect(project.requests.map(({ errorCode }) => errorCode)).toContain("load_balancer_target_not_found");
  expect(await cluster.warnings("web")).toEqual([]);
});

test.concurrent.for(["server_not_attached_to_network", "missing_ipv4"])(
  "a create that one server fails with %s still serves the others",
  async (code, { cluster, project }) => {
    const [broken, sound] = [await cluster.addNode(), await cluster.addNode()];
    await cluster.start();
    const when = ({ body }) => (body.targets ?? [body]).some(({ server }) => server?.id === broken.id);
    project.faults.fail("POST /load_balancers*", { code, times: Infinity, when });
    await cluster.addService("web");
    expect(targetsOf(await cluster.served("web"))).toEqual([sound.id]);
    await cluster.warned("web", new RegExp(`TargetRefused: .*${code}`));
  },
);

test.concurrent("a managed certificate is not ordered for a Service that is not https", async ({
  cluster,
  project,
}) => {
  await cluster.addNode();
  await cluster.start();
  await cluster.addService("web", { ...managed(), protocol: "tcp" });
  await cluster.served("web");
  await cluster.warned("web", /IneffectiveAnnotation: .*certificate-type.*needs the protocol https/);
  await cluster.idle();
  expect(project.certificates).toEqual([]);
});

test.concurrent("no load balancer is created for a Service that it could not serve", async ({ cluster, project }) => {
  cluster.addNetwork();
  await cluster.addNode();
  project.asUser("POST", "/certificates", { name: "mine", type: "managed", domain_names: ["a.example.com"] });
  await cluster.start({ subnet: "10.0.0.0/24" });
  await cluster.addService("taken", { ...managed(), "http-managed-certificate-name": "mine" });
  await cluster.addService("udp", {}, { ports: [{ port: 53, protocol: "UDP" }] });
  await cluster.addService("far", { location: "ash" });
  await cluster.addService("typo", { "disable-public-network": "yes" });
  await cluster.warned("taken", /http-managed-certificate-name is "mine".*name it in http-certificates/);
  await cluster.warned("udp", /NoUsablePort/);
  await cluster.warned("far", /location is "ash", but the cluster's network is in eu-central/);
  await cluster.warned("typo", /disable-public-network is "yes"/);
  await cluster.idle();
  expect(project.writes()).toEqual([]);
});

test.concurrent("a Service whose settings hide every address is told so", async ({ cluster }) => {
  cluster.addNetwork();
  await cluster.addNode();
  await cluster.start({ hosted: { defaults: { disablePrivateIngress: true } } });
  await cluster.addService("web", { "disable-public-network": "true" });
  await cluster.warned("web", /NoAddress: .*disable-public-network.*disable-private-ingress/);
});
