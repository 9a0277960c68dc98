import { carries, LABEL } from "./ownership.ts";
import type { Unreadable } from "./replies.ts";
import type { Labels } from "./wire.ts";

/** The items of one collection that exist, and that Hetzner's latest word on them did not let us read. */
export class Unreadables {
  /** Items without a readable ID share the key undefined. */
  readonly #items = new Map<number | undefined, Unreadable>();

  get isEmpty(): boolean {
    return this.#items.size === 0;
  }

  has(id: number): boolean {
    return this.#items.has(id);
  }

  get ids(): number[] {
    return [...this.#items.keys()].filter((id) => id !== undefined);
  }

  set(item: Unreadable): void {
    this.#items.set(item.id, item.id === undefined ? { ...item, name: undefined, labels: undefined } : item);
  }

  delete(id: number | undefined): void {
    this.#items.delete(id);
  }

  /** The item that may be the one with this ID, or else with this name. */
  matching({ id, name }: { id?: number | undefined; name?: string | undefined }): Unreadable | undefined {
    if (id !== undefined) return this.#items.get(id) ?? this.#items.get(undefined);
    return this.#items.values().find((item) => (item.name ?? name) === name);
  }

  /** The items that may carry all of `labels`. */
  mayCarry(labels: Labels): Unreadable[] {
    return [...this.#items.values()].filter((item) => !item.labels || carries({ labels: item.labels }, labels));
  }
}

/** Each set of labels by which a resource concerns the owner of `labels`: as its own, or as one that it has borrowed. */
export function claimsOf(labels: Labels): Labels[] {
  const { [LABEL.clusterID]: id, [LABEL.part]: part, [LABEL.owner]: owner } = labels;
  if (id === undefined || owner !== undefined) return [labels];
  if (part !== undefined) return [labels, { [LABEL.borrowedBy]: id, [LABEL.part]: part }];
  return [LABEL.clusterID, LABEL.borrowedBy, LABEL.usedBy].map((key) => ({ [key]: id }));
}
