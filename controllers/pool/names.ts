import { randomInt } from "node:crypto";
import { isLabelValue } from "../../lib/label-syntax.ts";

/** Without vowels and look-alikes, so that a suffix spells nothing. */
const SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789";

/** The value of the pool-name label, by which Cluster API finds the members of the MachinePool `name`. */
export function poolLabel(name: string): string {
  if (isLabelValue(name)) return name;
  const fnv1a = Buffer.from(name).reduce((hash, byte) => Math.imul(hash ^ byte, 16_777_619) >>> 0, 2_166_136_261);
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(fnv1a);
  return `hash_${bytes.toString("base64url")}_z`;
}

/** A name that also serves as the host name of the server and the name of its Node. */
export function newMemberName(poolName: string): string {
  const suffix = Array.from({ length: 5 }, () => SUFFIX_LETTERS[randomInt(SUFFIX_LETTERS.length)]).join("");
  return `${poolName.replaceAll(".", "-").slice(0, 57)}-${suffix}`;
}
