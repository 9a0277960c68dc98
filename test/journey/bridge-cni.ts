import type { KubeClient } from "../../runtime/index.ts";
import { BUSYBOX_IMAGE } from "../support/real-guests/install/debian.ts";
import { repeat } from "../support/repeat.ts";
import { type Manifest, pods } from "../support/resources.ts";
import { nodes } from "./journey.ts";

/** A Pod that writes one file on the Node and ends. It adds no route: traffic between Nodes is left to caphz. */
function configuringPod(nodeName: string, podCIDR: string): Manifest {
  const bridge = { type: "bridge", isDefaultGateway: true, ipMasq: true, hairpinMode: true, mtu: 1450 };
  const plugins = [{ ...bridge, ipam: { type: "host-local", subnet: podCIDR } }];
  const container = {
    name: "write",
    image: BUSYBOX_IMAGE,
    command: ["sh", "-c", 'echo "$0" >/cni/draft && mv /cni/draft /cni/10-bridge.conflist'],
    args: [JSON.stringify({ cniVersion: "1.0.0", name: "pods", plugins })],
    volumeMounts: [{ name: "cni", mountPath: "/cni" }],
  };
  return {
    metadata: { namespace: "kube-system", name: `bridge-cni-${nodeName}` },
    spec: {
      nodeName,
      hostNetwork: true,
      restartPolicy: "OnFailure",
      tolerations: [{ operator: "Exists" }],
      containers: [container],
      volumes: [{ name: "cni", hostPath: { path: "/etc/cni/net.d", type: "DirectoryOrCreate" } }],
    },
  };
}

/** The least CNI: until it is stopped, this gives each new Node the plain `bridge` plugin on its Pod range. */
export function keepBridgeCNI(kube: KubeClient): { stop(): Promise<void> } {
  const configured = new Set<string | undefined>();
  return repeat(1000, async () => {
    for (const { metadata, spec } of await kube.list(nodes)) {
      if (!spec.podCIDR || configured.has(metadata.uid)) continue;
      await kube.create(pods, configuringPod(metadata.name, spec.podCIDR));
      configured.add(metadata.uid);
    }
  });
}
