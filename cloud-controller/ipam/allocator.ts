import { isDeepStrictEqual } from "node:util";
import { formatRange, type IPRange, parseRanges, within } from "../../lib/ip-range.ts";
import { BlockPool } from "./pool.ts";

export interface IPAMSettings {
  /** One range, or two of different families. */
  podCIDRs: readonly string[];
  serviceCIDRs: readonly string[];
  maskSize: { ipv4?: number | undefined; ipv6?: number | undefined };
}

const DEFAULT_MASK_SIZE = { ipv4: 24, ipv6: 64 };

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
  readonly #pools: BlockPool[];
  readonly #held = new Map<string, IPRange[]>();

  constructor({ podCIDRs, serviceCIDRs, maskSize }: IPAMSettings) {
    this.#pools = parseRanges(podCIDRs).map(
      (range) => new BlockPool(range, maskSize[range.family] ?? DEFAULT_MASK_SIZE[range.family]),
    );
    for (const range of parseRanges(serviceCIDRs)) for (const pool of this.#pools) pool.take(range);
  }

  /** Returns the ranges that are ignored: one that is wider than the cluster's would leave nothing for other Nodes. */
  occupy(node: string, cidrs: readonly string[]): string[] {
    const isTooWide = (range: IPRange): boolean =>
      this.#pools.some((pool) => range.bits < pool.range.bits && within(pool.range, range));
    const { kept = [], ignored = [] } = Object.groupBy(parseRanges(cidrs), (range) =>
      isTooWide(range) ? "ignored" : "kept",
    );
    if (!isDeepStrictEqual(kept, this.#held.get(node))) {
      this.release(node);
      this.#hold(node, kept);
    }
    return ignored.map(formatRange);
  }

  release(node: string): void {
    for (const range of this.#held.get(node) ?? []) for (const pool of this.#pools) pool.free(range);
    this.#held.delete(node);
  }

  /** A Node gets the same answer until it is released, as a write whose reply was lost may have landed. */
  allocate(node: string): string[] | undefined {
    const held = this.#held.get(node);
    if (held?.length) return held.map(formatRange);
    const blocks = this.#pools.flatMap((pool) => pool.peek() ?? []);
    if (blocks.length < this.#pools.length) return undefined;
    this.#hold(node, blocks);
    // This moves each search past its block, which would otherwise be next again if the Node left at once.
    for (const pool of this.#pools) pool.peek();
    return blocks.map(formatRange);
  }

  #hold(node: string, ranges: IPRange[]): void {
    this.#held.set(node, ranges);
    for (const range of ranges) for (const pool of this.#pools) pool.take(range);
  }
}
