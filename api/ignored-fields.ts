/** Fields of CAPH that caphz keeps but does not act on. This module loads no library. */
import { type Finding, warn } from "./finding.ts";
import type { HetznerClusterSpec, HetznerMachineSpec } from "./v1beta2/index.ts";

/** Paths are relative to the spec. */
export function ignoredClusterFields(spec: HetznerClusterSpec): Finding[] {
  const findings: Finding[] = [];
  if (spec.sshKeys?.rescueSecretRef?.name) {
    findings.push(
      warn("sshKeys.rescueSecretRef", "has no effect, as caphz never boots the rescue system", "Remove it"),
    );
  }
  if (spec.controlPlaneLoadBalancer?.targetAddressFamily) {
    const message = "has no effect, as caphz adds no bare-metal targets";
    findings.push(warn("controlPlaneLoadBalancer.targetAddressFamily", message, "Remove it"));
  }
  return findings;
}

/** Paths are relative to the spec. */
export function ignoredMachineFields(spec: HetznerMachineSpec): Finding[] {
  const findings: Finding[] = [];
  if (spec.imageURL) {
    const message = "is not supported: a running server is kept, but no new one is created";
    findings.push(warn("imageURL", message, "Make a snapshot and use imageName, imageID or imageSelector"));
  }
  if (spec.imageURLCommand) findings.push(warn("imageURLCommand", "is never run", "Remove it along with imageURL"));
  return findings;
}
