import type { JsonObject } from "../../api/json.ts";
import { didYouMean } from "../suggest.ts";
import { groupOf, textAt } from "./fields.ts";
import { type Manifest, Unreadable } from "./problem.ts";

/** A template counts once for each group of machines that is made from it, and so does what else that group reads. */
export const MOST_EXPANDED_MIB = 512;
/** Each compares one name with all of its kind. */
export const MOST_SUGGESTIONS = 100;

/** All objects of the input, as they would stand once applied in order. */
export class Bundle {
  /** Our own kinds that were admitted: at the storage version, with defaults. */
  readonly stored = new Map<Manifest, JsonObject>();
  readonly #byKey = new Map<string, Manifest>();
  readonly #byKind = new Map<string, Set<Manifest>>();
  readonly #byName = new Map<string, Manifest>();
  readonly #sizes = new WeakMap<Manifest, number>();
  #expandedBytes = 0;
  #suggestions = 0;

  /** Returns the earlier object that this one replaces. */
  add(manifest: Manifest): Manifest | undefined {
    const { group, kind, namespace, name } = manifest;
    const earlier = this.find(group, kind, namespace, name);
    this.#byKey.set(keyOf(group, kind, namespace, name), manifest);
    const ofKind = this.#byKind.get(`${group}/${kind}`) ?? new Set();
    if (earlier) ofKind.delete(earlier);
    this.#byKind.set(`${group}/${kind}`, ofKind.add(manifest));
    this.#byName.set(keyOf(group, kind, "", name), manifest);
    return earlier;
  }

  all(): Manifest[] {
    return [...this.#byKey.values()];
  }

  ofKind(group: string, kind: string): Manifest[] {
    return [...(this.#byKind.get(`${group}/${kind}`) ?? [])];
  }

  hasKind(group: string, kind: string): boolean {
    return this.#byKind.has(`${group}/${kind}`);
  }

  inAnyNamespace(group: string, kind: string, name: string): Manifest | undefined {
    return this.#byName.get(keyOf(group, kind, "", name));
  }

  /** As `didYouMean`, for candidates that come from the input and may be as many as the mistakes. */
  suggest(word: string, candidates: () => Iterable<string>, otherwise: string): string {
    this.#suggestions += 1;
    return this.#suggestions > MOST_SUGGESTIONS ? otherwise : didYouMean(word, candidates(), otherwise);
  }

  /** Call this before going through objects that others may refer to as well. It throws `Unreadable` at the limit. */
  charge(...manifests: (Manifest | undefined)[]): void {
    for (const manifest of manifests.filter((each) => each !== undefined)) {
      const size = this.#sizes.get(manifest) ?? JSON.stringify(manifest.object).length;
      this.#sizes.set(manifest, size);
      this.#expandedBytes += size;
    }
    if (this.#expandedBytes <= MOST_EXPANDED_MIB * 2 ** 20) return;
    const message = `the objects make more than ${MOST_EXPANDED_MIB} MiB, when each counts once for all that refer to it`;
    throw new Unreadable(message, "Check fewer clusters at once");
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
