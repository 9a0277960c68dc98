import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { controllersIn } from "../../cloud-controller/plan.ts";
import { variables } from "./environment.ts";
import { cloudControllerFlags, ignoredCloudControllerFlags } from "./flags.ts";
import { parseCloudControllerOptions } from "./options.ts";
import { processFlags } from "../shared/process-flags.ts";

const parse = (line: string, env = {}) =>
  parseCloudControllerOptions(line.split(" ").filter(Boolean), { HCLOUD_TOKEN: "token", ...env });
const running = (line: string, env = {}) =>
  controllersIn(parse(line, { HCLOUD_LOAD_BALANCERS_ENABLED: "false", ...env }).settings.plan).join();
const ipam = "--controllers=nodeipam --allocate-node-cidrs";

test("defaults are those of Hetzner's own cloud controller", () => {
  expect(parse("")).toMatchObject({
    leaderElect: true,
    leaseName: "cloud-controller-manager",
    leaderElectNamespace: "kube-system",
    metricsAddress: { port: 8233 },
    healthAddress: undefined,
    settings: { plan: { node: { addressFamily: "ipv4", zoneLabel: { cloud: "Datacenter" } } }, robot: undefined },
  });
  const { metricsAddress, settings } = parse("", {
    HCLOUD_METRICS_ENABLED: "false",
    HCLOUD_INSTANCES_ZONE_LABEL_ENABLED: "false",
  });
  expect([metricsAddress, settings.plan.node?.zoneLabel]).toEqual([undefined, { cloud: "None", robot: "Datacenter" }]);
});

test("flags and variables choose the controllers", () => {
  const [network, pods] = [{ HCLOUD_NETWORK: "net" }, "--cluster_cidr=10.244.0.0/16,fd00::/56"];
  expect(running(`${pods} --allocate-node-cidrs -v=2`, network)).toBe("node,nodeLifecycle,route,csrApproval");
  expect(running(`${pods} --controllers=*,-cloud-node-controller,-route,route --disable-csr-approval`, network)).toBe(
    "nodeLifecycle",
  );
  expect(running(`${pods} --controllers=route --configure-cloud-routes=false`, network)).toBe("");
  expect(running(`${pods} --controllers=route`, { ...network, HCLOUD_NETWORK_ROUTES_ENABLED: "false" })).toBe("");
  expect(running(`${pods} ${ipam}`)).toBe("nodeIPAM");
  expect(parse("", network).warnings).toEqual([expect.stringContaining("--cluster-cidr")]);
});

test.for([
  ["--cluster-cidr=10.244.0.0/16", {}, "--cluster-cidr has no effect without routes or node IPAM"],
  ["--controllers=route", {}, "Routes are off, because HCLOUD_NETWORK names no network"],
  ["--node-cidr-mask-size=25", {}, "--node-cidr-mask-size has no effect without node IPAM"],
  ["--controllers=service --zone-label=None", {}, "--zone-label has no effect without the node controller"],
  ["", { ROBOT_USER: "me", ROBOT_PASSWORD: "secret" }, "have no effect unless ROBOT_ENABLED is true"],
] as const)("warns that %s %o can have no effect", ([line, env, message]) =>
  expect(parse(line, env).warnings).toEqual([expect.stringContaining(message)]),
);

test.for([
  ["--controllers=nodes", {}, /Use \*, or cloud-node/],
  ["--cluster-cidr=10.244/16", {}, /Use a CIDR/],
  [ipam, {}, /needs one Pod range/],
  [`${ipam} --cluster-cidr=10.0.0.0/16,fd00::/56 --node-cidr-mask-size=24`, {}, /one address family/],
  [`${ipam} --cluster-cidr=10.0.0.0/16 --node-cidr-mask-size-ipv6=64`, {}, /no such range/],
  ["", { HCLOUD_TOKEN: "" }, /Set HCLOUD_TOKEN/],
  ["", { HCLOUD_TOKEN: "", HCLOUD_TOKEN_FILE: "/nonexistent" }, /HCLOUD_TOKEN_FILE names: ENOENT/],
  ["", { ROBOT_USER: "me" }, /both ROBOT_USER and ROBOT_PASSWORD/],
  ["", { HCLOUD_INSTANCES_ADDRESS_FAMILY: "both" }, /HCLOUD_INSTANCES_ADDRESS_FAMILY is invalid. Use one of/],
  ["", { HCLOUD_METADATA_ENDPOINT: "nonsense" }, /HCLOUD_METADATA_ENDPOINT must be/],
] as const)("refuses %s %o with the fix", ([line, env, message]) => expect(() => parse(line, env)).toThrow(message));

test("docs/cloud-controller.md names every flag and variable", () => {
  const page = readFileSync(new URL("../../docs/cloud-controller.md", import.meta.url), "utf8");
  const shared: unknown[] = Object.values(processFlags);
  const own = [...Object.values(cloudControllerFlags), ...Object.values(variables)].filter(
    (each) => !shared.includes(each),
  );
  const names = [...own.map(({ name }) => name), ...ignoredCloudControllerFlags.map((flag) => flag.split(" ")[0])];
  expect(names.filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
});
