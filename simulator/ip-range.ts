import { isIPv4 } from "node:net";
import { invalid } from "./errors.ts";

/** An IPv4 range, with addresses as numbers. */
export interface Range {
  first: number;
  last: number;
  prefix: number;
}

export function parseIP(field: string, text: string): number {
  if (!isIPv4(text)) throw invalid(field, `'${text}' is not an IPv4 address`);
  return text.split(".").reduce((sum, octet) => sum * 256 + Number(octet), 0);
}

export function formatIP(address: number): string {
  return [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join(".");
}

export function parseRange(text: string, field = "ip_range"): Range {
  const [, address, bits] = /^(.+)\/(3[0-2]|[12]?\d)$/.exec(text) ?? [];
  if (!address) throw invalid(field, `'${text}' is not in CIDR notation`);
  const first = parseIP(field, address);
  const size = 2 ** (32 - Number(bits));
  if (first % size !== 0) throw invalid(field, `'${text}' has host bits set`);
  return { first, last: first + size - 1, prefix: Number(bits) };
}

export function contains(outer: Range, inner: Range | number): boolean {
  if (typeof inner === "number") return outer.first <= inner && inner <= outer.last;
  return outer.first <= inner.first && inner.last <= outer.last;
}

export function overlap(a: Range, b: Range): boolean {
  return a.first <= b.last && b.first <= a.last;
}

const privateRanges = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"].map((text) => parseRange(text));

export function isPrivate(range: Range | number): boolean {
  return privateRanges.some((candidate) => contains(candidate, range));
}
