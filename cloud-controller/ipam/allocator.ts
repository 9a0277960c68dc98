import { formatRange, type IPRange, overlap, parseRange, parseRanges, rangeAt } from "../../lib/ip-range.ts";

export interface IPAMSettings {
  /** One range, or two of different families. */
  podCIDRs: readonly string[];
  serviceCIDRs: readonly string[];
  maskSize: { ipv4?: number | undefined; ipv6?: number | undefined };
}

const DEFAULT_MASK_SIZE = { ipv4: 24, ipv6: 64 };

interface Pool {
  range: IPRange;
  maskSize: number;
  /** It moves on and wraps, so that a freed block is not handed out again while its routes may linger. */
  cursor: bigint;
}

/** What is wrong with the settings, if anything. */
export function ipamProblem({ podCIDRs, maskSize }: IPAMSettings): string | undefined {
  const ranges = parseRanges(podCIDRs);
  if (ranges.length === 0 || new Set(ranges.map(({ family }) => family)).size !== podCIDRs.length) {
    return "Node IPAM needs one Pod range, or one of each address family";
  }
  const tooSmall = ranges.find(({ family, bits }) => (maskSize[family] ?? DEFAULT_MASK_SIZE[family]) < bits);
  return tooSmall && `The Pod range ${formatRange(tooSmall)} is smaller than the block of one Node`;
}

/** Hands out Pod ranges. It stores nothing: the Nodes say what is taken. */
export class Allocator {
  readonly #pools: Pool[];
  readonly #reserved: IPRange[];
  readonly #held = new Map<string, IPRange[]>();

  constructor({ podCIDRs, serviceCIDRs, maskSize }: IPAMSettings) {
    this.#reserved = parseRanges(serviceCIDRs);
    this.#pools = parseRanges(podCIDRs).map((range) => ({
      range,
      maskSize: maskSize[range.family] ?? DEFAULT_MASK_SIZE[range.family],
      cursor: range.first,
    }));
  }

  occupy(node: string, cidrs: readonly string[]): void {
    this.#held.set(
      node,
      cidrs.flatMap((cidr) => parseRange(cidr) ?? []),
    );
  }

  release(node: string): void {
    this.#held.delete(node);
  }

  /** A Node gets the same answer until it is released, as a write whose reply was lost may have landed. */
  allocate(node: string): string[] | undefined {
    const held = this.#held.get(node);
    if (held) return held.map(formatRange);
    const blocks = this.#pools.flatMap(
      (pool) => this.#free(pool, pool.cursor) ?? this.#free(pool, pool.range.first) ?? [],
    );
    if (blocks.length < this.#pools.length) return undefined;
    for (const [index, pool] of this.#pools.entries()) pool.cursor = (blocks[index]?.last ?? 0n) + 1n;
    this.#held.set(node, blocks);
    return blocks.map(formatRange);
  }

  /** The first free block from `start` on. */
  #free({ range, maskSize }: Pool, start: bigint): IPRange | undefined {
    const taken = [...this.#reserved, ...[...this.#held.values()].flat()]
      .filter((each) => each.family === range.family && each.last >= start)
      .toSorted((a, b) => Number(a.first - b.first));
    let block = rangeAt(range.family, start, maskSize);
    for (const each of taken) {
      if (overlap(each, block))
        block = rangeAt(range.family, (each.last > block.last ? each : block).last + 1n, maskSize);
    }
    return block.last <= range.last ? block : undefined;
  }
}
