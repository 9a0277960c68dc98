import ipaddr from "ipaddr.js";
import { parseCidr } from "../../api/rules/cidr.ts";

/** A CIDR as numbers. */
export interface IPRange {
  readonly family: "ipv4" | "ipv6";
  readonly bits: number;
  readonly first: bigint;
  readonly last: bigint;
}

const WIDTH = { ipv4: 32, ipv6: 128 };

export function rangeAt(family: IPRange["family"], address: bigint, bits: number): IPRange {
  const hostMask = (1n << BigInt(WIDTH[family] - bits)) - 1n;
  return { family, bits, first: address & ~hostMask, last: address | hostMask };
}

export function parseRange(text: string): IPRange | undefined {
  const cidr = parseCidr(text);
  const address = cidr?.address.toByteArray().reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  return cidr && rangeAt(cidr.address.kind(), address ?? 0n, cidr.bits);
}

/** A range of one address, so that two spellings of it compare equal. */
export function parseAddress(text: string): IPRange | undefined {
  return parseRange(`${text}/${text.includes(":") ? 128 : 32}`);
}

export function parseRanges(texts: readonly string[] = []): IPRange[] {
  return texts.flatMap((text) => parseRange(text) ?? []);
}

export function formatRange({ family, first, bits }: IPRange): string {
  const bytes = Buffer.from(first.toString(16).padStart(WIDTH[family] / 4, "0"), "hex");
  return `${ipaddr.fromByteArray([...bytes]).toString()}/${bits}`;
}

export function within(inner: IPRange | undefined, outer: IPRange | undefined): boolean {
  return !!inner && inner.family === outer?.family && outer.first <= inner.first && inner.last <= outer.last;
}

export function overlap(a: IPRange | undefined, b: IPRange | undefined): boolean {
  return within(a, b) || within(b, a);
}
