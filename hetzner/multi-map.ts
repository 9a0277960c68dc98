/** An index from a key to several values. Items without a key are left out. */
export class MultiMap<Key, Value> {
  readonly #sets = new Map<Key, Set<Value>>();

  get(key: Key | undefined): Value[] {
    return key === undefined ? [] : [...(this.#sets.get(key) ?? [])];
  }

  add(key: Key | undefined, value: Value): void {
    if (key !== undefined) this.#sets.set(key, (this.#sets.get(key) ?? new Set<Value>()).add(value));
  }

  remove(key: Key | undefined, value: Value): void {
    if (key === undefined) return;
    this.#sets.get(key)?.delete(value);
    if (this.#sets.get(key)?.size === 0) this.#sets.delete(key);
  }
}
