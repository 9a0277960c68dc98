/** Every annotation, field and hosted default, changed on a served Service to a bad value and to a good one. */
import { readFileSync } from "node:fs";
import { Value } from "typebox/value";
import { expect } from "vitest";
import { serviceController } from "../../api/v1beta2/cloud-controller-service.ts";
import { ANNOTATIONS } from "../../cloud-controller/service/annotations.ts";
import { services, slimService, SOURCE_RANGES_ANNOTATION } from "../../cloud-controller/service/services.ts";
import { DEFAULT_FIELDS } from "../../cloud-controller/service/settings.ts";
import { selfSignedCertificate } from "../../runtime/self-signed.ts";
import { eventually } from "../support/fixtures.ts";
import { ANNOTATION_ROWS, annotationPatch, FIELD_ROWS, SOURCE_RANGES_ROW } from "../support/service-changes.ts";
import { commandsIn, targetsOf, test } from "../support/service-cluster.ts";
import { aLoadBalancer } from "../support/simulator-session.ts";

test.override({ clockSpeed: 20 });

const rows = [
  ...Object.entries({ ...ANNOTATION_ROWS, [SOURCE_RANGES_ANNOTATION]: SOURCE_RANGES_ROW }).map(([key, row]) => ({
    ...row,
    key,
    patch: (value) => annotationPatch(key, value),
  })),
  ...Object.entries(FIELD_ROWS).map(([field, row]) => ({
    ...row,
    key: `spec.${field}`,
    patch: (value) => ({ spec: { [field]: value } }),
  })),
].map((row, index) => ({ reason: "InvalidAnnotation", answer: "Applied", ...row, name: `row-${index}` }));

const check = (fields) => ({ services: [{ health_check: fields }] });

/** A default without `bad` has no bad value that the schema admits. `refused` is one that it does not. */
const DEFAULT_ROWS = {
  type: { bad: "lb99", good: "lb21", balancer: { load_balancer_type: { name: "lb21" } } },
  location: { bad: "ngb1", good: "hel1", balancer: { location: { name: "nbg1" } } },
  networkZone: { bad: "eu-centrl", good: "eu-central", balancer: { location: { name: "nbg1" } } },
  algorithm: { refused: "random", good: "least_connections", balancer: { algorithm: { type: "least_connections" } } },
  disableIPv6: { refused: "yes", good: true, ingress: [{}, {}] },
  disablePrivateIngress: { refused: "yes", good: true, ingress: [{}] },
  usesProxyProtocol: { refused: "yes", good: true, balancer: { services: [{ proxyprotocol: true }] } },
  "healthCheck.intervalSeconds": { refused: 1, good: 5, balancer: check({ interval: 5, timeout: 5 }) },
  "healthCheck.timeoutSeconds": { bad: 6, good: 2, balancer: check({ timeout: 2 }) },
  "healthCheck.retries": { refused: 6, good: 1, balancer: check({ retries: 1 }) },
  privateSubnetIPRange: { bad: "10.0.5.0/24", good: "10.0.4.0/24", balancer: { private_net: [{ ip: "10.0.0.3" }] } },
  disablePublicNetwork: { refused: "yes", good: true, balancer: { public_net: { enabled: false } } },
  usePrivateIP: { bad: false, good: true, balancer: { targets: [{ use_private_ip: true }] } },
};

test("every annotation, field and default has a row, and the manual gives the same answers", () => {
  expect(Object.keys(ANNOTATION_ROWS)).toEqual(Object.keys(ANNOTATIONS));
  // The first two decide whether there is a load balancer, and Kubernetes lets neither of the others change.
  const without = ["type", "loadBalancerClass", "healthCheckNodePort", "ipFamilies"];
  const read = Object.keys(slimService({ metadata: {}, spec: { type: "LoadBalancer" } }).spec);
  expect(new Set(read)).toEqual(new Set([...Object.keys(FIELD_ROWS), ...without]));
  const { defaults, ...limits } = serviceController.properties;
  const fields = Object.entries(defaults.properties).flatMap(([name, { properties }]) =>
    properties ? Object.keys(properties).map((inner) => `${name}.${inner}`) : name,
  );
  for (const listed of [DEFAULT_ROWS, DEFAULT_FIELDS]) expect(new Set(Object.keys(listed))).toEqual(new Set(fields));
  expect(Object.keys(limits)).toEqual([
    "enabled",
    "allowedLoadBalancerNames",
    "allowedCertificates",
    "maxLoadBalancers",
  ]);

  const page = readFileSync(new URL("../../docs/services.md", import.meta.url), "utf8").replaceAll("`", "");
  const cells = page.split("\n").map((line) =>
    line
      .split("|")
      .slice(1, -1)
      .map((cell) => cell.trim()),
  );
  const stated = (key) => cells.find(([first]) => first === key)?.slice(-2);
  expect(rows.map(({ key }) => [key, stated(key)])).toEqual(
    rows.map(({ key, answer, reason }) => [key, [answer, reason]]),
  );
});

test.concurrent(
  "a bad value is named and costs nothing that works, and a good one then takes effect",
  { timeout: 240_000 },
  async ({ cluster, project, kube }) => {
    const { cert, key } = await selfSignedCertificate();
    for (const name of ["first", "second"])
      project.asUser("POST", "/certificates", { name, certificate: cert, private_key: key });
    cluster.addNetwork();
    const addNodes = async () => [
      await cluster.addNode({}, { tier: "edge" }),
      await cluster.addNode({}, { tier: "back" }),
    ];
    const oldNodes = await addNodes();
    const options = { env: { HCLOUD_LOAD_BALANCERS_LOCATION: "nbg1" } };
    await cluster.start(options);
    const spec = { ports: [{ name: "https", port: 443 }] };
    for (const { name, start } of rows)
      await cluster.addService(name, { "disable-public-network": "true", ...start }, spec);

    /** Waits until `assert` holds for every row, and resolves to what it was given. */
    const forAll = (assert) =>
      eventually(
        async () => {
          const [all, warnings] = [
            await kube.list(services, { namespace: cluster.namespace }),
            await cluster.allWarnings(),
          ];
          const { loadBalancers, certificates } = project;
          return rows.map((row, index) => {
            const { metadata, status } = all.find((each) => each.metadata.name === row.name);
            const balancer = loadBalancers.find(({ labels }) => Object.values(labels).includes(metadata.uid));
            const certificate = certificates.find(({ id }) => id === balancer?.services[0]?.http?.certificates[0]);
            const state = { balancer, certificate, ingress: status.loadBalancer.ingress };
            assert(row, state, (warnings[row.name] ?? []).join("\n"), index);
            return state;
          });
        },
        { timeoutMs: 90_000, intervalMs: 500 },
      );
    const before = await forAll(({ key: what }, state) =>
      expect(state, what).toMatchObject({
        balancer: { services: [{}], targets: expect.arrayContaining([expect.anything()]) },
        ingress: expect.any(Array),
      }),
    );
    const named = (reason, what) => new RegExp(`^${reason}: .*${what === "spec.ports" ? "Port 53" : what}`, "m");

    const writes = project.writes().length;
    for (const { name, patch, bad, reason } of rows) {
      if (reason === "Refused")
        await expect(cluster.patch(name, patch("Nonsense"))).rejects.toMatchObject({ status: 422 });
      else await cluster.patch(name, patch(bad));
    }
    await forAll(
      ({ key: what, reason }, _, warnings) => reason === "Refused" || expect(warnings).toMatch(named(reason, what)),
    );
    await cluster.idle();
    expect(project.writes().slice(writes)).toEqual([]);

    // The old servers take their targets along, and the restart takes all that was in memory.
    await cluster.stop();
    for (const node of oldNodes) await cluster.removeNode(node);
    const newNodes = await addNodes();
    await cluster.start(options);
    await forAll(({ key: what }, state, _, index) => {
      const { targets, ...rest } = before[index].balancer;
      const followed = targets.map(({ use_private_ip }) => ({ use_private_ip }));
      expect(state, what).toMatchObject({ ...before[index], balancer: { ...rest, targets: followed } });
      expect(targetsOf(state.balancer), what).toEqual(newNodes.slice(0, targets.length).map(({ id }) => id));
    });
    expect(commandsIn(project.writes())).not.toContain("enable_public_interface");

    const later = project.writes().length;
    for (const { name, patch, good } of rows) await cluster.patch(name, patch(good));
    await forAll(({ key: what, answer, result }, state, warnings, index) => {
      const commands = commandsIn(project.writes().slice(later), state.balancer.id);
      if (result) expect(state, what).toMatchObject(result);
      else expect([warnings, commands], what).toEqual([expect.stringMatching(named(answer, what)), []]);
      expect(commands.includes("remove_target"), what).toBe(answer === "Interrupts");
      expect(state.balancer.id, what).toBe(before[index].balancer.id);
    });
  },
);

test.concurrent(
  "a bad default is refused or named, and a good one then takes effect",
  { timeout: 240_000 },
  async ({ cluster, project }) => {
    cluster.addNetwork();
    await cluster.addNode();
    await cluster.start({ hosted: {} });
    await cluster.addService("web");
    await cluster.served("web");

    let defaults = {};
    for (const [field, { bad, refused, good, balancer = {}, ingress }] of Object.entries(DEFAULT_ROWS)) {
      const [outer, inner] = field.split(".");
      const set = (value) => ({ ...defaults, [outer]: inner ? { ...defaults[outer], [inner]: value } : value });
      expect(Value.Check(serviceController, { defaults: set(refused ?? bad) }), field).toBe(refused === undefined);
      if (refused === undefined) {
        await cluster.idle();
        const writes = project.writes().length;
        await cluster.start({ hosted: { defaults: set(bad) } });
        await cluster.warned("web", new RegExp(`InvalidAnnotation: .*spec.cloudController.service.defaults.${field} `));
        await cluster.idle();
        expect(project.writes().slice(writes), field).toEqual([]);
      }
      defaults = set(good);
      await cluster.start({ hosted: { defaults } });
      await eventually(async () => {
        expect(project.loadBalancers, field).toMatchObject([balancer]);
        if (ingress) expect(await cluster.ingress("web"), field).toMatchObject(ingress);
      });
    }
  },
);

test.concurrent("lowering a limit of the HetznerCluster is named, and takes nothing away", async ({
  cluster,
  project,
}) => {
  const { cert, key } = await selfSignedCertificate();
  project.asUser("POST", "/certificates", { name: "site", certificate: cert, private_key: key });
  project.asUser("POST", "/load_balancers", aLoadBalancer("mine"));
  const old = await cluster.addNode();
  const hosted = { allowedLoadBalancerNames: ["mine"], allowedCertificates: [{ name: "site" }] };
  await cluster.start({ hosted });
  await cluster.addService("borrower", { name: "mine" });
  await cluster.addService("secure", { protocol: "https", "http-certificates": "site" });
  const [borrowed, secure] = [await cluster.served("borrower"), await cluster.served("secure")];

  await cluster.stop();
  const fresh = await cluster.addNode();
  await cluster.start({ hosted: { maxLoadBalancers: 0 } });
  await cluster.warned("borrower", /LoadBalancerNotAllowed: .*allowedLoadBalancerNames/);
  await cluster.warned("secure", /CertificateNotAllowed: .*allowedCertificates/);
  await cluster.idle();
  expect(project.loadBalancers).toMatchObject([borrowed, { services: secure.services }]);
  expect(project.loadBalancers.map(targetsOf)).toEqual([[old.id], [old.id, fresh.id]]);

  await cluster.start({ hosted });
  await eventually(() => expect(targetsOf(project.loadBalancers[0])).toEqual([old.id, fresh.id]));
});
