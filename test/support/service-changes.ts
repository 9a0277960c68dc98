/** What happens when each setting of a served Service is changed. docs/services.md states the same answers. */
import { expect } from "vitest";
import { ANNOTATION_PREFIX } from "../../cloud-controller/service/annotations.ts";
import { managed } from "./service-cluster.ts";

export interface Row {
  /** The annotations that the Service starts with. It is private unless they say otherwise. */
  start?: Record<string, string>;
  /** A bad value, and the reason of the warning that names it. */
  bad: unknown;
  reason?: string;
  good: unknown;
  /** How the good value shows: `Applied`, `Interrupts`, or the reason of the warning that says why it does not. */
  answer?: string;
  /** What the load balancer, the Service's addresses and the certificate in use then match. */
  result?: { balancer?: object; ingress?: object; certificate?: object };
}

const PUBLIC = { "disable-public-network": "false" };
const HTTP = { protocol: "http", "http-sticky-sessions": "true" };
const HTTPS = { protocol: "https", "http-certificates": "first" };
const PROBED = { "health-check-protocol": "http" };
const balancer = (fields: object): Row["result"] => ({ balancer: fields });
const port = (fields: object): Row["result"] => balancer({ services: [fields] });
const check = (fields: object): Row["result"] => port({ health_check: fields });
const ineffective = { reason: "IneffectiveAnnotation", answer: "IneffectiveAnnotation" };
const unmoved = { reason: "LocationUnchanged", answer: "LocationUnchanged" };

export const ANNOTATION_ROWS: Record<string, Row> = {
  name: { start: { name: "before" }, bad: "a\nb", good: "after", result: balancer({ name: "after" }) },
  type: {
    start: { type: "lb21" },
    bad: "lb99",
    good: "lb11",
    result: balancer({ load_balancer_type: { name: "lb11" } }),
  },
  location: { bad: "ngb1", good: "hel1", ...unmoved },
  "network-zone": { bad: "eu-centrl", good: "us-east", ...unmoved },
  "algorithm-type": {
    start: { "algorithm-type": "least_connections" },
    bad: "random",
    good: "round_robin",
    result: balancer({ algorithm: { type: "round_robin" } }),
  },
  hostname: {
    start: { hostname: "a.example.com" },
    bad: "a b",
    good: "b.example.com",
    result: { ingress: [{ hostname: "b.example.com" }] },
  },
  "ipv6-disabled": {
    start: { ...PUBLIC, "ipv6-disabled": "true" },
    bad: "yes",
    good: "false",
    result: { ingress: [{}, {}, {}] },
  },
  "disable-private-ingress": {
    start: { ...PUBLIC, "disable-private-ingress": "true" },
    bad: "yes",
    good: "false",
    result: { ingress: [{}, {}, {}] },
  },
  "disable-public-network": {
    bad: "no",
    good: "false",
    answer: "Interrupts",
    result: balancer({ public_net: { enabled: true } }),
  },
  "use-private-ip": {
    start: { ...PUBLIC, "use-private-ip": "true" },
    bad: "yes",
    good: "false",
    answer: "Interrupts",
    result: balancer({ targets: [{ use_private_ip: false }, { use_private_ip: false }] }),
  },
  "private-ipv4": {
    start: { "private-ipv4": "10.0.4.70" },
    bad: "10.9.0.1",
    good: "10.0.4.71",
    answer: "Interrupts",
    result: { ingress: [{ ip: "10.0.4.71" }] },
  },
  "private-subnet-ip-range": { bad: "10.0.5.0/24", good: "10.0.4.0/24", answer: "IneffectiveAnnotation" },
  "ipv4-rdns": {
    start: { ...PUBLIC, "ipv4-rdns": "a.example.com" },
    bad: "a b",
    good: "b.example.com",
    result: balancer({ public_net: { ipv4: { dns_ptr: "b.example.com" } } }),
  },
  "ipv6-rdns": {
    start: { ...PUBLIC, "ipv6-rdns": "a.example.com" },
    bad: "a b",
    good: "b.example.com",
    result: balancer({ public_net: { ipv6: { dns_ptr: "b.example.com" } } }),
  },
  "node-selector": {
    start: { "node-selector": "tier=edge" },
    bad: "tier in edge",
    good: "tier",
    result: balancer({ targets: [{}, {}] }),
  },
  protocol: { start: HTTPS, bad: "htps", good: "http", result: port({ protocol: "http" }) },
  "uses-proxyprotocol": {
    start: { "uses-proxyprotocol": "true" },
    bad: "yes",
    good: "false",
    result: { ...port({ proxyprotocol: false }), ingress: [{ ipMode: "VIP" }] },
  },
  "http-sticky-sessions": {
    start: HTTP,
    bad: "yes",
    good: "false",
    result: port({ http: { sticky_sessions: false } }),
  },
  "http-cookie-name": {
    start: { ...HTTP, "http-cookie-name": "A" },
    bad: "a b",
    good: "B",
    result: port({ http: { cookie_name: "B" } }),
  },
  "http-cookie-lifetime": {
    start: { ...HTTP, "http-cookie-lifetime": "1h" },
    bad: "60",
    good: "1m",
    result: port({ http: { cookie_lifetime: 60 } }),
  },
  "http-timeout-idle": {
    start: { ...HTTP, "http-timeout-idle": "2m" },
    bad: "1h",
    good: "1m",
    result: port({ http: { timeout_idle: 60 } }),
  },
  "http-redirect-http": {
    start: { ...HTTPS, "http-redirect-http": "true" },
    bad: "yes",
    good: "false",
    result: port({ http: { redirect_http: false } }),
  },
  "certificate-type": {
    start: { ...HTTPS, "http-managed-certificate-domains": "a.example.com" },
    bad: "manged",
    reason: "IneffectiveAnnotation",
    good: "managed",
    result: { certificate: { type: "managed" } },
  },
  "http-certificates": { start: HTTPS, bad: "absent", good: "second", result: { certificate: { name: "second" } } },
  "http-managed-certificate-name": {
    start: managed(),
    bad: "first",
    good: "site",
    result: { certificate: { name: "site" } },
  },
  "http-managed-certificate-domains": {
    start: managed(),
    bad: "a b",
    good: "b.example.com",
    result: { certificate: { domain_names: ["b.example.com"] } },
  },
  "http-managed-certificate-acme-staging": {
    start: managed(),
    bad: "yes",
    reason: "IneffectiveAnnotation",
    good: "true",
    result: { certificate: { labels: { "HC-Use-Staging-CA": "true" } } },
  },
  "health-check-protocol": { start: PROBED, bad: "icmp", good: "tcp", result: check({ protocol: "tcp" }) },
  "health-check-port": {
    start: { "health-check-port": "8080" },
    bad: "0",
    good: "8081",
    result: check({ port: 8081 }),
  },
  "health-check-interval": {
    start: { ...HTTP, "health-check-interval": "30s" },
    bad: "15",
    good: "3s",
    result: check({ interval: 3, timeout: 3 }),
  },
  "health-check-timeout": {
    start: { "health-check-interval": "20s" },
    bad: "21s",
    good: "20s",
    result: check({ timeout: 20 }),
  },
  "health-check-retries": {
    start: { "health-check-retries": "5" },
    bad: "6",
    good: "1",
    result: check({ retries: 1 }),
  },
  "health-check-http-domain": {
    start: { ...PROBED, "health-check-http-domain": "a" },
    bad: "a b",
    good: "b",
    result: check({ http: { domain: "b" } }),
  },
  "health-check-http-path": {
    start: { ...PROBED, "health-check-http-path": "/a" },
    bad: "b",
    good: "/b",
    result: check({ http: { path: "/b" } }),
  },
  "health-check-http-validate-certificate": {
    start: { ...PROBED, "health-check-http-validate-certificate": "true" },
    bad: "yes",
    good: "false",
    result: check({ http: { tls: false } }),
  },
  "http-status-codes": {
    start: { ...PROBED, "http-status-codes": "200" },
    bad: "ok",
    good: "204",
    result: check({ http: { status_codes: ["204"] } }),
  },
  ipv4: { bad: "none", good: "192.0.2.1", ...ineffective },
  ipv6: { bad: "none", good: "2001:db8::1", ...ineffective },
  id: { bad: "none", good: "7", ...ineffective },
};

const unsupported = { reason: "UnsupportedField", answer: "UnsupportedField" };
const HTTPS_PORT = { name: "https", port: 443 };

/** The API server refuses what is malformed, so a bad value here is one that Hetzner cannot serve. */
export const FIELD_ROWS: Record<string, Row> = {
  ports: {
    bad: [HTTPS_PORT, { name: "dns", port: 53, protocol: "UDP" }],
    reason: "UnsupportedProtocolConfigured",
    good: [HTTPS_PORT, { name: "dns", port: 53 }],
    result: balancer({ services: expect.arrayContaining([expect.objectContaining({ listen_port: 53 })]) }),
  },
  externalTrafficPolicy: {
    bad: undefined,
    reason: "Refused",
    good: "Local",
    result: check({ http: { path: "/healthz" } }),
  },
  loadBalancerIP: { bad: "192.0.2.1", good: "192.0.2.2", ...unsupported },
  loadBalancerSourceRanges: { bad: ["192.0.2.0/24"], good: ["192.0.2.0/25"], ...unsupported },
  sessionAffinity: { bad: "ClientIP", good: "ClientIP", ...unsupported },
};

export const SOURCE_RANGES_ROW: Row = { bad: "192.0.2.0/24", good: "192.0.2.0/25", ...unsupported };

export function annotationPatch(name: string, value: unknown): object {
  return { metadata: { annotations: { [name.includes("/") ? name : ANNOTATION_PREFIX + name]: value } } };
}
