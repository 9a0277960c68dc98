import { carries, claimOn, digest, LABEL, labelValue, roleLabels, withoutLabels } from "../../hetzner/ownership.ts";
import type { Labels, Resource } from "../../hetzner/wire.ts";
import type { ClusterScope, ServiceScope, UIDScope } from "./scope.ts";

/** HCCM's only label. What the cluster owns carries it too, so that HCCM can take over again. */
export const HCCM_LABEL = "hcloud-ccm/service-uid";

export type ServiceRole = "service-load-balancer" | "certificate";

/** The labels of what is made for a Service and goes with it. */
export function ownedLabels({ labels, uid }: UIDScope, role: ServiceRole): Labels {
  return { ...labels, ...roleLabels(role, uid), [HCCM_LABEL]: labelValue(uid) };
}

/** By this a Service that is applied again, after a restore has lost it, finds the load balancer that it had. */
export function serviceKey({ service: { metadata } }: ServiceScope): string {
  return digest(`${metadata.namespace}/${metadata.name}`, 16);
}

export function loadBalancerLabels(scope: ServiceScope): Labels {
  return { ...ownedLabels(scope, "service-load-balancer"), [LABEL.serviceKey]: serviceKey(scope) };
}

/** The labels that prove a resource the cluster's. Standalone, the ID is enough, as `--cluster-name` may change. */
export function proofOf({ mode, cluster, labels }: ClusterScope, role: ServiceRole): Labels {
  return { ...(mode === "hosted" ? labels : { [LABEL.clusterID]: cluster.id }), ...roleLabels(role) };
}

export function isOwned(scope: ClusterScope, resource: Resource, role: ServiceRole): boolean {
  return carries(resource, proofOf(scope, role));
}

export function isBorrowed({ cluster }: ClusterScope, { labels }: Resource): boolean {
  return labels[LABEL.borrowedBy] === cluster.id;
}

export function isForService({ uid }: UIDScope, { labels }: Resource): boolean {
  return labels[LABEL.part] === labelValue(uid);
}

export function isFromHCCM({ uid }: UIDScope, resource: Resource): boolean {
  return resource.labels[HCCM_LABEL] === labelValue(uid) && !claimOn(resource);
}

/** The labels that others put on the resource. */
export function foreignLabels(labels: Labels): Labels {
  return withoutLabels(labels, [...Object.values(LABEL), HCCM_LABEL]);
}
