import { ApiError, notUnique } from "./errors.ts";
import type { Resource } from "./wire.ts";

/** A project's resources of one kind, whose names are unique. */
export class Collection<T extends Resource> {
  /** The key of one resource in a reply, such as "load_balancer". */
  readonly kind: string;
  readonly #byID = new Map<number, T>();
  readonly #byName = new Map<string, T>();

  constructor(kind: string) {
    this.kind = kind;
  }

  /** Includes those that are hidden but still hold their name. */
  get size(): number {
    return this.#byName.size;
  }

  values(): MapIterator<T> {
    return this.#byID.values();
  }

  get(id: number): T | undefined {
    return this.#byID.get(id);
  }

  named(name: string): T | undefined {
    const item = this.#byName.get(name.toLowerCase());
    return item?.name === name ? this.get(item.id) : undefined;
  }

  require(id: number): T {
    const item = this.get(id);
    if (!item) throw new ApiError("not_found", `${this.kind} with ID '${id}' not found`);
    return item;
  }

  requireFreeName(name: string, except?: T): void {
    const holder = this.#byName.get(name.toLowerCase());
    if (holder && holder !== except) throw notUnique("name");
  }

  add(item: T): T {
    this.#byID.set(item.id, item);
    this.#byName.set(item.name.toLowerCase(), item);
    return item;
  }

  rename(item: T, name: string): void {
    this.requireFreeName(name, item);
    this.#byName.delete(item.name.toLowerCase());
    item.name = name;
    this.add(item);
  }

  /** Takes it out of every read, while its name stays taken. */
  hide(item: T): void {
    this.#byID.delete(item.id);
  }

  remove(item: T): void {
    this.hide(item);
    const name = item.name.toLowerCase();
    if (this.#byName.get(name) === item) this.#byName.delete(name);
  }
}
