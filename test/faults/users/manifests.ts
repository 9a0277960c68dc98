// What the users write for a design.
import { DEFAULT_CLUSTER_SPEC } from "../../support/scenario/cluster.ts";
import { LENT, SUBNET } from "../foreign.ts";
import type { Design, ServiceKind } from "../plan/step.ts";
import type { Life } from "./life.ts";

export const SERVICE_PORT = 443;

export const ANNOTATIONS: Record<ServiceKind, Record<string, string>> = {
  plain: {},
  private: { "disable-public-network": "true" },
  managed: { protocol: "https", "certificate-type": "managed", "http-managed-certificate-domains": "example.com" },
  uploaded: { protocol: "https", "http-certificates": LENT.certificate },
  borrower: { name: LENT.loadBalancer },
};

const NETWORKS = {
  none: { enabled: false },
  own: { enabled: true },
  borrowed: { enabled: true, existing: { name: LENT.network }, subnetCidrBlock: SUBNET },
};
const ENDPOINTS = { public: {}, private: { addressType: "Private" }, borrowed: { name: LENT.endpoint } };
const FIREWALLS = { none: undefined, own: { rules: [] }, borrowed: { existing: [{ name: LENT.firewall }] } };

export function clusterSpecOf({ design, secret }: Life): Record<string, unknown> {
  const firewall = FIREWALLS[design.firewalls];
  return {
    ...DEFAULT_CLUSTER_SPEC,
    hetznerSecretRef: { name: secret, key: { hcloudToken: "hcloud" } },
    hcloudNetwork: NETWORKS[design.network],
    controlPlaneLoadBalancer: { region: "fsn1", ...ENDPOINTS[design.endpoint] },
    firewalls: firewall && { controlPlane: firewall, workers: firewall },
    hcloudPlacementGroups: design.spread ? [{ name: "spread" }] : undefined,
    // Seeds share the namespace kube-system, where the copy would go.
    skipCreatingHetznerSecretInWorkloadCluster: true,
    cloudController: design.hosted ? cloudControllerOf(design) : undefined,
  };
}

export function machineSpecOf({ spread }: Design): Record<string, unknown> {
  return { fallbackTypes: ["cx33"], placementGroupName: spread ? "spread" : undefined };
}

function cloudControllerOf({ network }: Design): object {
  const [on, routed] = [{ enabled: true }, { enabled: network !== "none" }];
  const allowed = { allowedLoadBalancerNames: [LENT.loadBalancer], allowedCertificates: [{ name: LENT.certificate }] };
  return { node: on, nodeLifecycle: on, nodeIPAM: routed, route: routed, service: { ...on, ...allowed } };
}
