/** What an update may change. Both specs are v1beta2, with defaults applied. */
import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../../lib/json.ts";
import type { KindInfo } from "../families.ts";
import { type Finding, quote, refuse, warn } from "../finding.ts";
import { type JsonObject, objectAt, valueAt } from "../json.ts";

interface FieldChange {
  path: string;
  before: unknown;
  after: unknown;
}

export function checkChanges({ family, isTemplate }: KindInfo, before: JsonObject, after: JsonObject): Finding[] {
  // CAPH lets a remediation template change, and nothing is compared with it later.
  if (family === "remediation") return [];
  if (isTemplate) {
    return differences(before, after).map((change) =>
      immutable(change, "Create a template with a new name and refer to that"),
    );
  }
  if (family === "cluster") return [...checkClusterChanges(before, after)];
  if (family === "machine") return differences(before, after).flatMap(checkMachineChange);
  return [];
}

function immutable({ path, before, after }: FieldChange, fix: string): Finding {
  return refuse(path, `is immutable and cannot change from ${quote(before)} to ${quote(after)}`, fix);
}

/** Go programs drop and add empty values as they write an object. Only `rules: []` means something. */
function withoutEmpty(value: unknown, key?: string): unknown {
  if (Array.isArray(value))
    return value.length > 0 || key === "rules" ? value.map((item) => withoutEmpty(item)) : undefined;
  if (!isRecord(value)) return value === "" ? undefined : value;
  const isLabelMap = key === "labels" || key === "matchLabels";
  const entries = Object.entries(value)
    .map(([name, field]) => [name, isLabelMap ? field : withoutEmpty(field, name)])
    .filter(([, field]) => field !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

function differences(before: unknown, after: unknown): FieldChange[] {
  return [...changedLeaves(withoutEmpty(before), withoutEmpty(after), [])];
}

function* changedLeaves(before: unknown, after: unknown, path: string[]): Generator<FieldChange> {
  if (isDeepStrictEqual(before, after)) return;
  const sides = [before ?? {}, after ?? {}];
  if (!sides.every(isRecord)) {
    yield { path: path.join("."), before, after };
    return;
  }
  for (const key of new Set(sides.flatMap((side) => Object.keys(side)))) {
    yield* changedLeaves(valueAt(before, [key]), valueAt(after, [key]), [...path, key]);
  }
}

function checkMachineChange(change: FieldChange): Finding[] {
  const { path, before, after } = change;
  if (path === "providerID" || path === "clusterID") {
    return before === undefined ? [] : [immutable(change, "Leave it out, and it is kept")];
  }
  // More choices can help a machine that waits for stock.
  if (path === "fallbackTypes" || path === "fallbackLocations") return [];
  if (path === "publicNetwork.enableIPv4" || path === "publicNetwork.enableIPv6") {
    const isSame = (before ?? true) === (after ?? true);
    return isSame ? [] : [warn(path, "does not change a server that exists", "Replace the Machine to apply it")];
  }
  return [immutable(change, "Replace the Machine, by pointing its owner at a new template")];
}

/** The settings that are built into the cloud resources, without those of a part that is off. */
function fixedClusterFields(spec: JsonObject): JsonObject {
  const { enabled, region, port, id, addressType = "IPv4" } = objectAt(spec, ["controlPlaneLoadBalancer"]);
  const network = objectAt(spec, ["hcloudNetwork"]);
  return {
    controlPlaneLoadBalancer: enabled ? { enabled, region, port, id, addressType } : { enabled: false },
    hcloudNetwork: network.enabled ? { createSubnet: false, ...network } : { enabled: false },
  };
}

function* checkClusterChanges(before: JsonObject, after: JsonObject): Generator<Finding> {
  const fixed = differences(fixedClusterFields(before), fixedClusterFields(after));
  const switches = fixed.filter(({ path }) => path.endsWith(".enabled"));
  for (const change of switches.length > 0 ? switches : fixed)
    yield immutable(change, "Put it back, or create a new cluster");

  for (const change of differences(before, after)) {
    if (!change.before) continue;
    if (change.path === "clusterID") yield immutable(change, "Leave it out, and it is kept");
    if (change.path === "controlPlaneLoadBalancer.enableProxyProtocol") {
      yield refuse(change.path, "cannot be turned off, as the control planes expect it", "Set it to true again");
    }
    if (change.path.startsWith("controlPlaneEndpoint.") && valueAt(before, ["controlPlaneEndpoint", "host"])) {
      const message = `Cluster API, certificates and kubeconfigs keep ${quote(change.before)} once the cluster is provisioned`;
      yield warn(change.path, message, "Put it back, unless the cluster is not provisioned yet");
    }
  }
}
