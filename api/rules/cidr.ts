import ipaddr from "ipaddr.js";

export interface Cidr {
  address: ipaddr.IPv4 | ipaddr.IPv6;
  bits: number;
  /** The same range without host bits. */
  network: string;
  hasHostBits: boolean;
}

/** Refuses the short, octal and zoned forms that ipaddr.js would read. */
export function parseCidr(text: string): Cidr | undefined {
  if (!/^[\da-f.:]{2,45}\/(0|[1-9]\d{0,2})$/i.test(text)) return undefined;
  const isIPv4 = ipaddr.IPv4.isValidCIDRFourPartDecimal(text);
  if (!isIPv4 && !ipaddr.IPv6.isValidCIDR(text)) return undefined;
  const [address, bits] = ipaddr.parseCIDR(text);
  const first = (isIPv4 ? ipaddr.IPv4 : ipaddr.IPv6).networkAddressFromCIDR(text);
  const hasHostBits = first.toByteArray().join() !== address.toByteArray().join();
  return { address, bits, network: `${first.toString()}/${bits}`, hasHostBits };
}

export function contains(outer: Cidr | undefined, inner: Cidr | undefined): boolean {
  if (!outer || !inner || outer.address.kind() !== inner.address.kind()) return false;
  return outer.bits <= inner.bits && inner.address.match(outer.address, outer.bits);
}
