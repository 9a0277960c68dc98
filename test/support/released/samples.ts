// Objects as users wrote them for the first release, for the kinds and versions that the fleet does not use.
import { anObject, clusterSpec } from "../api-samples.ts";
import type { ApiAccess } from "../api-server.ts";
import { applyManifests } from "../manifests.ts";
import type { Manifest } from "../resources.ts";

const rescue = { name: "rescue", key: { name: "name", publicKey: "public", privateKey: "private" } };
const cluster = {
  ...clusterSpec,
  controlPlaneLoadBalancer: {
    region: "nbg1",
    type: "lb21",
    algorithm: "least_connections",
    extraServices: [{ protocol: "tcp", listenPort: 8132, destinationPort: 8132 }],
    healthCheck: { protocol: "https", path: "/readyz", intervalSeconds: 5, timeoutSeconds: 3, retries: 2 },
  },
  hcloudNetwork: { enabled: true, cidrBlock: "10.8.0.0/16", subnetCidrBlock: "10.8.1.0/24" },
  volumeDeletionPolicy: "Delete",
};
const machine = {
  type: "cpx32",
  fallbackTypes: ["cx33"],
  fallbackLocations: ["hel1"],
  requirements: { minCPU: 4, architectures: ["x86"], maxHourlyPrice: "0.05" },
  imageSelector: { matchLabels: { os: "talos" } },
  sshKeys: [{ name: "laptop" }],
  publicNetwork: { enableIPv4: false, enableIPv6: true },
  firewalls: [{ id: 7 }],
  labels: { team: "blue" },
};

/** Where the two versions differ. v1beta2 counts whole seconds, so it keeps these durations in an annotation. */
const BY_VERSION = {
  v1beta1: { sshKeys: { hcloud: [], robotRescueSecretRef: rescue }, waits: { timeout: "1m30.5s", cooldown: "0.5h" } },
  v1beta2: { sshKeys: { rescueSecretRef: rescue }, waits: { timeoutSeconds: 90, cooldownSeconds: 600 } },
};

function samplesAt(version: keyof typeof BY_VERSION): unknown[] {
  const { sshKeys, waits } = BY_VERSION[version];
  const remediation = { strategy: { type: "Reboot", retryLimit: 3, ...waits } };
  const specs = {
    HetznerCluster: { ...cluster, sshKeys },
    HetznerMachine: machine,
    HCloudMachine: machine,
    HetznerMachinePool: { template: { spec: machine } },
    HetznerRemediation: remediation,
    HCloudRemediation: remediation,
  };
  const metadata = { name: `written-at-${version}`, labels: { team: "blue" } };
  return Object.entries(specs).flatMap(([kind, spec]) => [
    anObject(kind, spec, version, metadata),
    anObject(`${kind}Template`, { template: { spec } }, version, metadata),
  ]);
}

/** No Cluster or Machine owns them, so they are only stored. */
export async function storeSamples(api: ApiAccess): Promise<void> {
  await applyManifests(api, [...samplesAt("v1beta1"), ...samplesAt("v1beta2")] as Manifest[], "default");
}
