import { randomInt } from "node:crypto";

const hostsPerBlock = 254;

/** Gives out addresses that never leave the machine: IPv4 from 127.0.0.0/8 and IPv6 from the documentation range. */
export class PublicAddresses {
  readonly #prefix: string;
  #nextIPv4: number;
  #nextIPv6 = 1;

  /** A simulator can listen on 198.19.0.0/16 only in a network made for a test, so only there is 198.18 given out. */
  constructor(prefix?: string, host = "") {
    const isTestNetwork = prefix === "198.18" && host.startsWith("198.19.");
    if (prefix !== undefined && !isTestNetwork && !/^127\.(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)$/.test(prefix)) {
      throw new Error(`publicPrefix must be two octets from 127.0 to 127.255, not "${prefix}".`);
    }
    this.#prefix = prefix ?? `127.${randomInt(128, 255)}`;
    // A random start keeps two simulators apart even when they draw the same /16.
    this.#nextIPv4 = hostsPerBlock * (prefix === undefined ? randomInt(256) : 1);
  }

  ipv4(): string {
    const index = this.#nextIPv4++;
    return `${this.#prefix}.${Math.floor(index / hostsPerBlock) % 256}.${(index % hostsPerBlock) + 1}`;
  }

  /** The first address of a new /64, ending in "::". */
  ipv6Network(): string {
    const index = this.#nextIPv6++;
    return `2001:db8:${(Math.floor(index / 0xffff) + 1).toString(16)}:${((index % 0xffff) + 1).toString(16)}::`;
  }
}

export function defaultPointer(ipv4: string): string {
  return `static.${ipv4.split(".").reverse().join(".")}.clients.example`;
}

/** By convention a server uses the ::1 of its /64. */
export function hostAddress(ipv6Network: string): string {
  return ipv6Network.replace("/64", "1");
}
