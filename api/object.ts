import type { ObjectMeta } from "../lib/object-meta.ts";

/** An object as the API server returns it: a field with a schema default is present whenever its parent is. */
export interface ApiObject<Spec, Status = never> {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
  spec: Spec;
  status?: Status;
}
