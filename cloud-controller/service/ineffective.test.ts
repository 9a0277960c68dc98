import { expect, test } from "vitest";
import { ANNOTATION_PREFIX, readAnnotations } from "./annotations.ts";
import { ineffectiveAnnotations, unsupportedSettings } from "./ineffective.ts";
import { slimService } from "./services.ts";

function warningsOf(given, spec = {}) {
  const entries = Object.entries(given).map(([key, value]) => [
    key.includes("/") ? key : ANNOTATION_PREFIX + key,
    value,
  ]);
  const service = slimService({
    metadata: { annotations: Object.fromEntries(entries) },
    spec: { type: "LoadBalancer", ports: [{ port: 443, nodePort: 30_443 }], ...spec },
  });
  const { options } = readAnnotations(service.metadata.annotations);
  return [...unsupportedSettings(service), ...ineffectiveAnnotations(service, options)].map(({ message }) => message);
}

const https = { protocol: "https", "http-certificates": "site" };
const local = { externalTrafficPolicy: "Local", healthCheckNodePort: 31_000 };

test.for([
  ["load-balancer-source-ranges", { "service.beta.kubernetes.io/load-balancer-source-ranges": "192.0.2.0/24" }],
  ["loadbalancer.hetzner.cloud/type", { "loadbalancer.hetzner.cloud/type": "lb21" }],
  ["spec.ipFamilies", {}, { ipFamilies: ["IPv6"] }],
  ["http-sticky-sessions", { "http-sticky-sessions": "true" }],
  ["http-timeout-idle", { "http-timeout-idle": "1m" }],
  ["http-cookie-name", { protocol: "http", "http-cookie-name": "SID" }],
  ["http-redirect-http", { protocol: "http", "http-redirect-http": "true" }],
  ["http-redirect-http", { ...https, "http-redirect-http": "true" }, { ports: [{ port: 80, nodePort: 30_080 }] }],
  ["http-certificates", { "http-certificates": "site" }],
  ["http-certificates", { ...https, "certificate-type": "managed" }],
  ["certificate-type", { ...https, "certificate-type": "Managed" }],
  ["http-managed-certificate-domains", { ...https, "http-managed-certificate-domains": "example.com" }],
  ["health-check-http-path", { "health-check-http-path": "/ready" }],
  ["http-status-codes", { protocol: "http", "http-status-codes": "200" }, local],
  ["ipv4-rdns", { "disable-public-network": "true", "ipv4-rdns": "example.com" }],
])("%s is named in %j", ([name, annotations, spec]) => {
  expect(warningsOf(annotations, spec)).toEqual([expect.stringContaining(name)]);
});

test.for([
  { "http-sticky-sessions": "false", "http-redirect-http": "false", "certificate-type": "uploaded" },
  {
    hostname: "example.com",
    "ipv6-disabled": "true",
    "disable-private-ingress": "true",
    "disable-public-network": "true",
  },
  { ...https, "http-redirect-http": "true", "health-check-retries": "2", "health-check-http-path": "/ready" },
])("nothing is said of %j", (annotations) => {
  expect(warningsOf(annotations)).toEqual([]);
});
