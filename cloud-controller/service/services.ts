import { STATE_ANNOTATION_PREFIX } from "../../api/names.ts";
import type { KubeObject, Resource } from "../../runtime/index.ts";
import { ANNOTATION_PREFIX, type Annotation, isKnownAnnotation, isMeantForHetzner } from "./annotations.ts";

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
    sessionAffinity?: string;
    ipFamilies?: string[];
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

/** The older spelling of `spec.loadBalancerSourceRanges`. */
export const SOURCE_RANGES_ANNOTATION = "service.beta.kubernetes.io/load-balancer-source-ranges";
/** Longer than any good value. What is cut off stays a bad one. */
const LONGEST_VALUE = 32_768;

export function slimService({ apiVersion, kind, metadata, spec, status }: Service): Service {
  const { name, namespace, uid, resourceVersion, deletionTimestamp, finalizers } = metadata;
  const identity = { name, namespace, uid, resourceVersion, deletionTimestamp, finalizers };
  const { type, loadBalancerClass, externalTrafficPolicy, healthCheckNodePort, loadBalancerIP } = spec;
  const annotations = Object.entries(metadata.annotations ?? {}).flatMap(([key, value]): [string, string][] => {
    const isState = key.startsWith(STATE_ANNOTATION_PREFIX);
    if (!isState && (type !== "LoadBalancer" || !(isMeantForHetzner(key) || key === SOURCE_RANGES_ANNOTATION)))
      return [];
    const longest = isState || isKnownAnnotation(key) ? LONGEST_VALUE : 1;
    // A copy, because a slice would keep the whole text in memory.
    return [[key, value.length > longest ? structuredClone(value.slice(0, longest)) : value]];
  });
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
      sessionAffinity: spec.sessionAffinity,
      ipFamilies: spec.ipFamilies,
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

/** The text of one of Hetzner's annotations, good or bad. */
export function annotationOf({ metadata }: Service, name: Annotation): string | undefined {
  return metadata.annotations?.[ANNOTATION_PREFIX + name];
}
