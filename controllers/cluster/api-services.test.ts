import { expect, test } from "vitest";
import { apiServices } from "./api-services.ts";

const PROXY = "capi.syself.com/proxy-protocol-for-controlplane-loadbalancer";
const CHECK = "capi.syself.com/http-health-check-for-controlplane-loadbalancer";
const PRESENT = { proxyprotocol: false, health_check: { protocol: "tcp" } };
const machine = (...keys) => ({ metadata: { annotations: Object.fromEntries(keys.map((key) => [key, "true"])) } });
const servicesFor = (spec, present, machines = []) => apiServices({ port: 6443, ...spec }, 443, present, machines);

test("forwards the endpoint's port to the API server's, and leaves an unspecified check alone", () => {
  expect(servicesFor({})).toEqual({
    services: [{ protocol: "tcp", listen_port: 443, destination_port: 6443, proxyprotocol: false }],
  });
});

test("gives each port one service, and never gives the API's away", () => {
  const extraServices = [
    { listenPort: 443, destinationPort: 1 },
    { destinationPort: 2 },
    { listenPort: 80, destinationPort: 3 },
    { listenPort: 80, destinationPort: 8080 },
    { listenPort: 9345 },
  ];
  const ports = servicesFor({ extraServices }).services.map((each) => [each.listen_port, each.destination_port]);
  expect(ports.map((pair) => pair.join(">"))).toEqual(["443>6443", "80>8080", "9345>9345"]);
});

test("spells an https check as http with TLS", () => {
  const [api] = servicesFor({ healthCheck: { protocol: "https", path: "/readyz", intervalSeconds: 5 } }).services;
  expect(api.health_check).toEqual({ protocol: "http", port: 6443, interval: 5, http: { path: "/readyz", tls: true } });
});

test.for([
  [PROXY, { enableProxyProtocol: true }, (api) => api.proxyprotocol],
  [CHECK, { healthCheck: { protocol: "http" } }, (api) => api.health_check !== undefined],
])("holds a change to a running service until every control plane has %s", ([key, spec, isApplied]) => {
  const outcome = (present, machines) => {
    const { services, awaited } = servicesFor(spec, present, machines);
    return [isApplied(services[0]), awaited];
  };
  expect(outcome(PRESENT, [machine(key), machine()])).toEqual([false, key]);
  expect(outcome(PRESENT, [machine(key), machine(key)])).toEqual([true, undefined]);
  expect(outcome(undefined, [machine()])).toEqual([true, undefined]);
});

test("a stored https service costs no other port, and leaves a listener that its port already has", () => {
  const extraServices = [8443, 9443].map((listenPort) => ({ protocol: "https", listenPort, destinationPort: 80 }));
  const listener = { protocol: "tcp", listen_port: 9443, destination_port: 9443 };
  const { services } = apiServices({ port: 6443, extraServices }, 443, undefined, [], [listener]);
  expect(services).toEqual([expect.objectContaining({ listen_port: 443 }), listener]);
});
