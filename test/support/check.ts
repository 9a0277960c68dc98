import { Readable } from "node:stream";
import type { CheckOptions, CheckReport } from "../../inspect/check/index.ts";
import { check, findSources } from "../../inspect/index.ts";

/** `caphz check -`, in this process. */
export async function checkText(text: string, options: Partial<CheckOptions> = {}): Promise<CheckReport> {
  return check(await findSources(["-"], Readable.from([Buffer.from(text)])), { namespace: "default", ...options });
}

/** Replaces the first `from`, which must be there. */
export function edited(from: string, to: string, text: string = sampleCluster): string {
  if (!text.includes(from)) throw new Error(`The manifests do not hold ${JSON.stringify(from)}`);
  return text.replace(from, () => to);
}

/** Three control planes and two workers, in the shape that CAPH's users write. */
export const sampleCluster = `apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata: { name: prod }
spec:
  clusterNetwork:
    pods: { cidrBlocks: [10.244.0.0/16] }
    services: { cidrBlocks: [10.96.0.0/12] }
  infrastructureRef: { apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: HetznerCluster, name: prod }
  controlPlaneRef: { apiVersion: controlplane.cluster.x-k8s.io/v1beta1, kind: KubeadmControlPlane, name: prod-cp }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerCluster
metadata:
  name: prod
spec:
  controlPlaneRegions: [fsn1, nbg1]
  controlPlaneLoadBalancer:
    region: fsn1
  hcloudNetwork:
    enabled: true
  hcloudPlacementGroups: [{ name: spread }]
  hetznerSecretRef: { name: hetzner, key: { hcloudToken: hcloud } }
  sshKeys:
    hcloud:
      - name: laptop
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: KubeadmControlPlane
metadata: { name: prod-cp }
spec:
  replicas: 3
  machineTemplate:
    infrastructureRef: { apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: HCloudMachineTemplate, name: control }
  kubeadmConfigSpec:
    preKubeadmCommands: ["echo \${HOSTNAME}"]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata: { name: control }
spec:
  template:
    spec:
      type: cpx22
      imageName: ubuntu-24.04
      placementGroupName: spread
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata: { name: prod-md }
spec:
  clusterName: prod
  replicas: 2
  template:
    spec:
      failureDomain: hel1
      infrastructureRef: { apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: HCloudMachineTemplate, name: workers }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata: { name: workers }
spec:
  template:
    spec:
      type: cx33
      imageName: debian-13
`;
