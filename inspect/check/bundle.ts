import type { JsonObject } from "../../api/json.ts";
import { groupOf, textAt } from "./fields.ts";
import type { Manifest } from "./problem.ts";

/** All objects of the input, as they would stand once applied in order. */
export class Bundle {
  /** Our own kinds that were admitted: at the storage version, with defaults. */
  readonly stored = new Map<Manifest, JsonObject>();
  readonly #byKey = new Map<string, Manifest>();
  readonly #byKind = new Map<string, Set<Manifest>>();

  /** Returns the earlier object that this one replaces. */
  add(manifest: Manifest): Manifest | undefined {
    const { group, kind, namespace, name } = manifest;
    const earlier = this.find(group, kind, namespace, name);
    this.#byKey.set(keyOf(group, kind, namespace, name), manifest);
    const ofKind = this.#byKind.get(`${group}/${kind}`) ?? new Set();
    if (earlier) ofKind.delete(earlier);
    this.#byKind.set(`${group}/${kind}`, ofKind.add(manifest));
    return earlier;
  }

  all(): Manifest[] {
    return [...this.#byKey.values()];
  }

  ofKind(group: string, kind: string): Manifest[] {
    return [...(this.#byKind.get(`${group}/${kind}`) ?? [])];
  }

  find(group: string, kind: string, namespace: string, name: string): Manifest | undefined {
    return this.#byKey.get(keyOf(group, kind, namespace, name));
  }

  /** Follows a reference in the shape of either Cluster API version. */
  follow(from: Manifest, reference: unknown): Manifest | undefined {
    const { group, kind, namespace, name } = targetOf(from, reference);
    return this.find(group, kind, namespace, name);
  }
}

export type Target = Pick<Manifest, "group" | "kind" | "namespace" | "name">;

export function targetOf(from: Manifest, reference: unknown): Target {
  return {
    group: textAt(reference, "apiGroup") || groupOf(textAt(reference, "apiVersion")),
    kind: textAt(reference, "kind"),
    namespace: textAt(reference, "namespace") || from.namespace,
    name: textAt(reference, "name"),
  };
}

function keyOf(group: string, kind: string, namespace: string, name: string): string {
  return JSON.stringify([group, kind, kind === "HetznerClusterIdentity" ? "" : namespace, name]);
}
