import { type IPRange, overlap, rangeAt } from "../../lib/ip-range.ts";

/** The blocks of one Pod range. Finding a free one takes the same time however many are taken. */
export class BlockPool {
  readonly range: IPRange;
  readonly #maskSize: number;
  /** How often each range is held, by prefix length and first address. One smaller than a block counts as its block. */
  readonly #taken = new Map<number, Map<bigint, number>>();
  /** What is left to search, in order. A freed range comes last, so that its routes have time to go. */
  readonly #unsearched = new Map<string, { next: bigint; last: bigint }>();

  constructor(range: IPRange, maskSize: number) {
    this.range = range;
    this.#maskSize = maskSize;
    this.#searchLater(range);
  }

  take(range: IPRange): void {
    this.#count(range, 1);
  }

  free(range: IPRange): void {
    const freed = this.#count(range, -1);
    if (freed) this.#searchLater(freed);
  }

  /** The next free block. It stays free until it is taken. */
  peek(): IPRange | undefined {
    for (const [key, stretch] of this.#unsearched) {
      while (stretch.next <= stretch.last) {
        const obstacle = this.#takenAt(stretch.next);
        if (!obstacle) return rangeAt(this.range.family, stretch.next, this.#maskSize);
        stretch.next = obstacle.last + 1n;
      }
      this.#unsearched.delete(key);
    }
    return undefined;
  }

  /** Returns the whole blocks of the pool that the range touches. */
  #count(range: IPRange, change: number): IPRange | undefined {
    if (!overlap(range, this.range)) return undefined;
    const bits = Math.max(this.range.bits, Math.min(range.bits, this.#maskSize));
    const blocks = rangeAt(range.family, range.bits < this.range.bits ? this.range.first : range.first, bits);
    const counts = this.#taken.get(bits) ?? new Map<bigint, number>();
    const count = (counts.get(blocks.first) ?? 0) + change;
    if (count > 0) counts.set(blocks.first, count);
    else counts.delete(blocks.first);
    this.#taken.set(bits, counts);
    return blocks;
  }

  #takenAt(address: bigint): IPRange | undefined {
    return this.#taken
      .keys()
      .map((bits) => rangeAt(this.range.family, address, bits))
      .find(({ bits, first }) => this.#taken.get(bits)?.has(first));
  }

  #searchLater({ first, last, bits }: IPRange): void {
    const key = `${first}/${bits}`;
    this.#unsearched.delete(key);
    this.#unsearched.set(key, { next: first, last });
  }
}
