import type { ObjectMeta } from "../lib/object-meta.ts";

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: ObjectMeta;
}

export interface Secret extends KubeObject {
  type?: string;
  /** Values in base64. */
  data?: Record<string, string>;
}

/** Where a kind lives in the API. The group of the built-in core kinds is empty. */
export interface Resource<T extends KubeObject = KubeObject> {
  readonly group: string;
  readonly version: string;
  readonly plural: string;
  readonly kind: string;
  readonly namespaced: boolean;
  /** Never set: it carries the type of the objects. */
  readonly objectType?: T;
}

/** Names one object. An object's `metadata` is one. */
export interface ObjectRef {
  name: string;
  namespace?: string;
}

export const secrets: Resource<Secret> = {
  group: "",
  version: "v1",
  plural: "secrets",
  kind: "Secret",
  namespaced: true,
};

export function apiVersionOf({ group, version }: Resource): string {
  return group === "" ? version : `${group}/${version}`;
}

/** `namespace/name`, or `name` for a cluster-scoped object. */
export function keyOf(target: KubeObject | ObjectRef): string {
  const { namespace, name } = "metadata" in target ? target.metadata : target;
  return namespace ? `${namespace}/${name}` : name;
}

export const namespaces: Resource = {
  group: "",
  version: "v1",
  plural: "namespaces",
  kind: "Namespace",
  namespaced: false,
};
