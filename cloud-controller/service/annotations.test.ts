import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ANNOTATION_PREFIX, ANNOTATIONS, readAnnotations } from "./annotations.ts";
import { nodeSelector } from "./node-selector.ts";
import { wantedServices } from "./ports.ts";
import { DEFAULT_VARIABLES, serviceSettingsFromEnv } from "./settings.ts";

const read = (annotations, defaults) =>
  readAnnotations(
    Object.fromEntries(Object.entries(annotations).map(([key, value]) => [ANNOTATION_PREFIX + key, value])),
    defaults,
  );

test("the manual lists every annotation with its variable", () => {
  const page = readFileSync(new URL("../../docs/services.md", import.meta.url), "utf8");
  const rows = [
    ...page
      .split("## Annotations")[1]
      .split("\n## ")[0]
      .matchAll(/^\| `([\w-]+)` +\|[^|]*\|[^|]*\| *(?:`(\w+)`)?/gm),
  ];
  expect(rows.map(([, name]) => name)).toEqual(Object.keys(ANNOTATIONS));
  expect(Object.fromEntries(rows.filter((row) => row[2]).map(([, name, variable]) => [variable, name]))).toEqual(
    DEFAULT_VARIABLES,
  );
});

test.for([
  ["use-private-ip", ""],
  ["use-private-ip", "tRUE"],
  ["health-check-retries", "6"],
  ["health-check-port", "0x50"],
  ["health-check-timeout", "500ms"],
  ["http-cookie-lifetime", "300"],
  ["private-ipv4", "010.0.0.1"],
  ["private-subnet-ip-range", "10.1/16"],
  ["hostname", "192.0.2.1"],
  ["hostname", "a b"],
  ["name", "line\nbreak"],
  ["http-status-codes", "200,"],
  ["protocol", "udp"],
  ["http-managed-certificate-domains", "*"],
  ["health-check-http-path", "healthz"],
])("refuses %s: %j", ([name, value]) => {
  expect(read({ [name]: value }).mistakes.get(name).message).toContain(
    `${ANNOTATION_PREFIX}${name} is ${JSON.stringify(value)}. It must be`,
  );
});

test("an empty value cancels a default, and a bad acme-staging counts as false", () => {
  const { options } = read(
    { location: "", "http-managed-certificate-acme-staging": "maybe" },
    { location: "fsn1", type: "lb21" },
  );
  expect(options).toEqual({ type: "lb21", "http-managed-certificate-acme-staging": false });
});

test.for([
  ["", true],
  ["a=x", true],
  ["a == x, n", true],
  ["a!=x", false],
  ["b!=x", true],
  ["a in (y, x),!b", true],
  ["a notin (x)", false],
  ["example.com/e=", true],
  ["n>2", true],
  ["n<2", false],
  ["a>0", false],
  ["constructor", false],
  ["a=x,", undefined],
  ["a in x", undefined],
  ["!a=x", undefined],
  ["a=x y", undefined],
  ["n>x", undefined],
])("the selector %j gives %s", ([text, expected]) => {
  expect(nodeSelector.read(text)?.({ a: "x", n: "3", "example.com/e": "" })).toBe(expected);
});

test("variables are read like their annotations", () => {
  const env = (variables) =>
    serviceSettingsFromEnv(
      Object.fromEntries(Object.entries(variables).map(([key, value]) => [`HCLOUD_LOAD_BALANCERS_${key}`, value])),
    );
  expect(env({ ENABLED: "false", DISABLE_IPV6: "1", HEALTH_CHECK_INTERVAL: "1m", TYPE: "" })).toEqual({
    enabled: false,
    defaults: { "ipv6-disabled": true, "health-check-interval": 60 },
  });
  expect(() => env({ USE_PRIVATE_IP: "yes" })).toThrow('HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP is "yes"');
  expect(() => env({ LOCATION: "fsn1", NETWORK_ZONE: "eu-central" })).toThrow("Set only one");
});

test.for([
  ["Cluster", { protocol: "http" }, { protocol: "tcp", port: 30_080 }],
  [
    "Cluster",
    { protocol: "https", "health-check-retries": "2" },
    { protocol: "http", port: 30_080, http: { tls: undefined } },
  ],
  [
    "Local",
    { "health-check-retries": "2" },
    { protocol: "http", port: 31_000, retries: 2, http: { path: "/healthz" } },
  ],
  ["Local", { "health-check-protocol": "tcp" }, { protocol: "tcp", port: 30_080 }],
  ["Local", { "uses-proxyprotocol": "true" }, { protocol: "tcp", port: 30_080 }],
])("the health check for policy %s with %j", ([externalTrafficPolicy, annotations, expected]) => {
  const spec = { externalTrafficPolicy, healthCheckNodePort: 31_000, ports: [{ port: 80, nodePort: 30_080 }] };
  expect(wantedServices({ spec }, read(annotations).options)[0].health_check).toMatchObject(expected);
});
