// Manifests in the shapes that CAPH's users write.
import type { JsonObject } from "../../api/json.ts";
import { GROUP, type Version } from "../../api/names.ts";

export function anObject(kind: string, spec: object, version: Version = "v1beta2", metadata: object = {}): JsonObject {
  return { apiVersion: `${GROUP}/${version}`, kind, metadata: { name: "sample", ...metadata }, spec };
}

export const clusterSpec = {
  controlPlaneEndpoint: { host: "", port: 443 },
  controlPlaneLoadBalancer: { region: "fsn1" },
  controlPlaneRegions: ["fsn1"],
  hetznerSecretRef: { name: "hetzner", key: { hcloudToken: "hcloud" } },
  sshKeys: { hcloud: [] },
};

export const machineSpec = { type: "cpx32", imageName: "ubuntu-24.04" };
