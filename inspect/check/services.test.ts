import { expect, onTestFinished, test } from "vitest";
import { startSimulator } from "../../simulator/index.ts";
import { checkText } from "../../test/support/check.ts";
import { connectCloud } from "../connect.ts";

const PREFIX = "load-balancer.hetzner.cloud/";

/** The annotations start on line 6. */
function aService(annotations: Record<string, unknown>, spec = {}) {
  const lines = Object.entries(annotations).map(
    ([name, value]) => `    ${name.includes("/") ? "" : PREFIX}${name}: ${JSON.stringify(value)}\n`,
  );
  const whole = JSON.stringify({ type: "LoadBalancer", ports: [{ port: 443 }], ...spec });
  return `apiVersion: v1\nkind: Service\nmetadata:\n  name: web\n  annotations:\n${lines.join("")}spec: ${whole}\n`;
}

const said = async (text, options) =>
  (await checkText(text, options)).findings.map(({ line, severity, field, message, fix }) =>
    `${line} ${severity} ${field}: ${message} | ${fix}`.replace(`metadata.annotations.${PREFIX}`, ""),
  );

test("a bad value is an error and an unknown annotation a warning, each at its line", async () => {
  expect(await said(aService({ "health-check-timeout": "10", algorithm: "round_robin" }))).toEqual([
    '6 error health-check-timeout: is "10" | It must be a duration with its unit, from 1s to 60s.',
    `7 warning algorithm: is unknown, and has no effect | Did you mean "${PREFIX}algorithm-type"?`,
  ]);
});

test.for([
  [{ "health-check-retries": 3 }, {}, /^6 error health-check-retries: 3 is not of type string/],
  [
    { "health-check-interval": "5s", "health-check-timeout": "10s" },
    {},
    /^7 error health-check-timeout: .*must not exceed/,
  ],
  [{ "loadbalancer.hetzner.cloud/type": "lb21" }, {}, /^6 warning .*Did you mean "load-balancer.hetzner.cloud\/type"/],
  [{ "service.beta.kubernetes.io/load-balancer-source-ranges": "10.0.0.0/8" }, {}, /^6 warning .*do not enforce/],
  [{ "http-redirect-http": "true" }, {}, /^6 warning http-redirect-http: .*It needs the protocol https/],
  [{ protocol: "https" }, {}, /^6 error protocol: is https, but there is no certificate/],
  [{ protocol: "https", "certificate-type": "managed" }, {}, /^7 error certificate-type: .*no domain/],
  [{ "disable-public-network": "true", "use-private-ip": "false" }, {}, /^7 error use-private-ip: cannot be false/],
  [{ "disable-public-network": "true", "disable-private-ingress": "true" }, {}, /^6 warning .*has no address/],
  [{ type: "lb11" }, { ports: [1, 2, 3, 4, 5, 6].map((port) => ({ port })) }, /^6 error type: an lb11 holds 5 ports/],
  [{}, { ports: [{ port: 53, protocol: "UDP" }, { port: 53 }] }, /^6 warning spec.ports: .*do not forward UDP/],
  [{}, { loadBalancerIP: "203.0.113.9" }, /^6 warning spec.loadBalancerIP: .*has no effect/],
])("%o with %o is found offline", async ([annotations, spec, finding]) => {
  expect(await said(aService(annotations, spec))).toEqual([expect.stringMatching(finding)]);
});

test("a sound Service has no findings, and one that another controller serves is left alone", async () => {
  const bad = { "health-check-timeout": "10" };
  expect(
    await said(aService({ location: "fsn1", "use-private-ip": "true" }, { externalTrafficPolicy: "Local" })),
  ).toEqual([]);
  expect(await said(aService(bad, { loadBalancerClass: "example.com/other" }))).toEqual([]);
  expect(await said(aService(bad, { type: "ClusterIP" }))).toEqual([]);
});

test("a Service of any shape is read without a crash", async () => {
  const odd = { ports: [null, 5, { port: [] }], ipFamilies: 7, loadBalancerSourceRanges: {}, sessionAffinity: [] };
  expect(await said(aService({ type: { a: 1 }, name: null }, odd))).toContainEqual(
    expect.stringMatching(/^6 error type: .* is not of type string/),
  );
});

test("with a token, the type, the location and the certificates must exist", async () => {
  const simulator = await startSimulator();
  onTestFinished(() => simulator.close());
  const cloud = connectCloud(simulator.addProject().token, simulator.url);
  const text = aService({ type: "lb12", location: "ngb1", protocol: "https", "http-certificates": "shop" });

  expect(await said(text, { cloud })).toEqual([
    expect.stringMatching(/^6 error type: .*Did you mean "lb11"/),
    expect.stringMatching(/^7 error location: .*Did you mean "nbg1"/),
    expect.stringMatching(/^9 error http-certificates: the project has no certificate "shop"/),
  ]);
});
