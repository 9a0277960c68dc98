import { STATE_ANNOTATION_PREFIX } from "../../api/names.ts";
import type { KubeObject, Resource } from "../../runtime/index.ts";
import { ANNOTATION_PREFIX } from "./annotations.ts";

export interface ServicePort {
  port: number;
  protocol?: string;
  nodePort?: number;
}

export interface Ingress {
  ip?: string;
  ipMode?: string;
  hostname?: string;
}

/** A Service as it is cached: see `slimService`. Change one by patch, never by update. */
export interface Service extends KubeObject {
  spec: {
    type?: string;
    loadBalancerClass?: string;
    ports?: ServicePort[];
    externalTrafficPolicy?: string;
    healthCheckNodePort?: number;
    loadBalancerIP?: string;
    loadBalancerSourceRanges?: string[];
  };
  status?: { loadBalancer?: { ingress?: Ingress[] } };
}

export const services: Resource<Service> = {
  group: "",
  version: "v1",
  plural: "services",
  kind: "Service",
  namespaced: true,
};

/** Kubernetes' own, so that this controller and HCCM can each finish what the other began. */
export const FINALIZER = "service.kubernetes.io/load-balancer-cleanup";

export function slimService({ apiVersion, kind, metadata, spec, status }: Service): Service {
  const { name, namespace, uid, resourceVersion, deletionTimestamp, finalizers } = metadata;
  const identity = { name, namespace, uid, resourceVersion, deletionTimestamp, finalizers };
  const { type, loadBalancerClass, externalTrafficPolicy, healthCheckNodePort, loadBalancerIP } = spec;
  const prefixes = [STATE_ANNOTATION_PREFIX, ...(type === "LoadBalancer" ? [ANNOTATION_PREFIX] : [])];
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) =>
    prefixes.some((each) => key.startsWith(each)),
  );
  const slim = { ...identity, annotations: annotations.length > 0 ? Object.fromEntries(annotations) : undefined };
  if (type !== "LoadBalancer") return { apiVersion, kind, metadata: slim, spec: { type } };
  return {
    apiVersion,
    kind,
    metadata: slim,
    spec: {
      type,
      loadBalancerClass,
      ports: spec.ports?.map(({ port, protocol, nodePort }) => ({ port, protocol, nodePort })),
      externalTrafficPolicy,
      healthCheckNodePort,
      loadBalancerIP,
      loadBalancerSourceRanges: spec.loadBalancerSourceRanges?.slice(0, 1),
    },
    status: { loadBalancer: status?.loadBalancer },
  };
}

export function wantsLoadBalancer({ metadata, spec }: Service): boolean {
  return spec.type === "LoadBalancer" && spec.loadBalancerClass === undefined && !metadata.deletionTimestamp;
}

/** The controller of a load balancer class may use the same finalizer. */
export function holdsFinalizer({ metadata, spec }: Service): boolean {
  return spec.loadBalancerClass === undefined && (metadata.finalizers?.includes(FINALIZER) ?? false);
}

export function ingressOf(service: Service): Ingress[] {
  return service.status?.loadBalancer?.ingress ?? [];
}
