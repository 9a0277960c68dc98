import ipaddr from "ipaddr.js";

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

/** Refuses the short, octal and zoned forms that ipaddr.js would read. Host bits are dropped. */
export function parseRange(text: string): IPRange | undefined {
  if (!/^[\da-f.:]{2,45}\/(0|[1-9]\d{0,2})$/i.test(text)) return undefined;
  if (!ipaddr.IPv4.isValidCIDRFourPartDecimal(text) && !ipaddr.IPv6.isValidCIDR(text)) return undefined;
  const [address, bits] = ipaddr.parseCIDR(text);
  const number = address.toByteArray().reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  return rangeAt(address.kind(), number, bits);
}

/** True for 10.0.0.1/8, which names an address inside its range and not the first. */
export function hasHostBits(text: string): boolean {
  return parseRange(text)?.first !== parseAddress(text.split("/")[0] ?? "")?.first;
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

export const PRIVATE_RANGES = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"];

export function isPrivate(range: IPRange | undefined): boolean {
  return parseRanges(PRIVATE_RANGES).some((outer) => within(range, outer));
}

/** Compares as numbers, so host bits and spelling play no part. */
export function isSameRange(a: string, b: string): boolean {
  return a === b || (within(parseRange(a), parseRange(b)) && within(parseRange(b), parseRange(a)));
}
