import { expect, test } from "vitest";
import { FAILURE_DOMAIN_ANNOTATION } from "../shared/objects/index.ts";
import { driftOf, MADE_FOR } from "./drift.ts";
import { newMemberName, poolLabel } from "./names.ts";

const spec = { type: "cx23", fallbackTypes: ["cpx22"], fallbackLocations: ["hel1"], imageName: "ubuntu-24.04" };
const template = { spec, version: "v1.34.1", bootstrap: "one", domains: [], clusterDomains: ["fsn1"] };
const member = {
  metadata: { name: "a", annotations: { [MADE_FOR.version]: "v1.34.1", [MADE_FOR.bootstrap]: "one" } },
  spec: { ...spec, providerID: "hcloud://1", publicNetwork: { enableIPv4: true, enableIPv6: true } },
  status: { failureDomain: "hel1" },
};
/** It got both its fallbacks. */
const server = {
  location: { name: "hel1" },
  server_type: {
    name: "cpx22",
    cores: 2,
    memory: 4,
    disk: 80,
    cpu_type: "shared",
    architecture: "x86",
    prices: [{ location: "hel1", price_hourly: { net: "0.01" } }],
  },
};
const byRequirements = (requirements) => ({ type: undefined, fallbackTypes: undefined, requirements });

test.each([
  ["nothing", {}, undefined],
  ["empty lists", { sshKeys: [], labels: {} }, undefined],
  ["one more fallback", { fallbackTypes: ["cx33", "cpx22"] }, undefined],
  ["the first choice, with the fallback still permitted", { type: "cx33" }, undefined],
  ["to requirements that it meets", byRequirements({ minCPU: 2, maxHourlyPrice: "0.01" }), undefined],
  ["to requirements that it misses", byRequirements({ minMemoryGB: 8 }), "server type"],
  ["its fallback type away", { fallbackTypes: [] }, "server type"],
  ["its fallback location away", { fallbackLocations: ["nbg1"] }, "location"],
  ["the image", { imageName: "debian-13" }, "imageName"],
  ["public networking", { publicNetwork: { enableIPv4: false, enableIPv6: true } }, "publicNetwork"],
  ["the server's labels", { labels: { team: "" } }, "labels"],
  ["the placement group", { placementGroupName: "other" }, "placementGroupName"],
])("a template that changes %s", (_name, change, drift) => {
  expect(driftOf(member, { ...template, spec: { ...spec, ...change } }, server)).toBe(drift);
});

test.each([
  [{ version: "v1.35.0" }, "Kubernetes version"],
  [{ bootstrap: "two" }, "bootstrap configuration"],
  [{ domains: ["fsn1", "nbg1"] }, "location"],
  [{ domains: ["fsn1", "hel1"] }, undefined],
])("a MachinePool that changes to %j", (change, drift) => {
  expect(driftOf(member, { ...template, ...change }, server)).toBe(drift);
});

test("a member whose status a move has lost is not outdated", () => {
  expect(driftOf({ ...member, status: undefined }, { ...template, domains: ["hel1"] }, undefined)).toBeUndefined();
});

test("a member that waits for a server is outdated by any change of its choices or its domain", () => {
  const annotations = { ...member.metadata.annotations, [FAILURE_DOMAIN_ANNOTATION]: "fsn1" };
  const waiting = { metadata: { name: "a", annotations }, spec };

  expect(driftOf(waiting, { ...template, domains: ["fsn1"] }, undefined)).toBeUndefined();
  expect(driftOf(waiting, { ...template, domains: ["nbg1"] }, undefined)).toBe("location");
  expect(driftOf(waiting, { ...template, spec: { ...spec, fallbackTypes: ["cx33"] } }, undefined)).toBe("server type");
});

test("a long pool name is hashed as Cluster API hashes it, and its members' names are host names", () => {
  const name = "machineSetName".repeat(12);

  expect(poolLabel("workers")).toBe("workers");
  expect(poolLabel(name)).toBe("hash_FR_ghQ_z");
  expect(newMemberName(`a.${"b".repeat(100)}`)).toMatch(/^a-b{55}-[a-z0-9]{5}$/);
});
