import "reflect-metadata";
import { isDeepStrictEqual } from "node:util";
import { Pkcs10CertificateRequest, SubjectAlternativeNameExtension } from "@peculiar/x509";
import { type IPRange, parseAddress, parseRange, within } from "../../lib/ip-range.ts";
import { nameOf, type NodeServer } from "../context.ts";
import { LONGEST_REQUEST, NODE_USER_PREFIX, type SigningRequest } from "./signing-request.ts";

const ALTERNATIVE_NAMES = "2.5.29.17";

interface Claims {
  subject: Record<string, string[]>[];
  names: { type: string; value: string }[];
}

/** Why a Node's request must not be approved, or undefined if it may be. The Node's addresses have no say: the requester writes them. */
export async function objectionTo({ spec }: SigningRequest, found: NodeServer): Promise<string | undefined> {
  if (!spec.groups?.includes("system:nodes")) return "The requester is not in the group system:nodes.";
  const usages = new Set(spec.usages).difference(new Set(["key encipherment"]));
  if (!isDeepStrictEqual(usages, new Set(["digital signature", "server auth"]))) {
    return "The usages must be digital signature and server auth, with or without key encipherment.";
  }
  const claims = await claimsIn(spec.request).catch(() => undefined);
  if (!claims) return "The request is malformed, or its signature does not verify.";
  const subject = claims.subject.flatMap((part) =>
    Object.entries(part).flatMap(([key, values]) => values.map((value) => [key, value])),
  );
  const expected = [
    ["CN", spec.username],
    ["O", "system:nodes"],
  ];
  if (
    !isDeepStrictEqual(
      subject.toSorted(([a = ""], [b = ""]) => a.localeCompare(b)),
      expected,
    )
  ) {
    return "The subject must be O=system:nodes with the requester as CN, and nothing else.";
  }
  if (claims.names.length === 0) return "The request names no host and no address.";
  const hosts = [spec.username?.slice(NODE_USER_PREFIX.length), nameOf(found).toLowerCase()];
  const ranges = rangesOf(found);
  const stranger = claims.names.find(({ type, value }) =>
    type === "ip"
      ? !ranges.some((range) => within(parseAddress(value), range))
      : type !== "dns" || !hosts.includes(value.toLowerCase()),
  );
  return stranger && `${JSON.stringify(stranger.value.slice(0, 253))} is not a name or address of the Node's server.`;
}

async function claimsIn(base64: string): Promise<Claims | undefined> {
  if (base64.length > LONGEST_REQUEST) return undefined;
  // With a second block in the text, the signer might read another request than the one that was checked.
  const pem = /^-----BEGIN CERTIFICATE REQUEST-----\r?\n([A-Za-z0-9+/=\r\n]+)-----END CERTIFICATE REQUEST-----\s*$/;
  const body = pem.exec(Buffer.from(base64, "base64").toString())?.[1];
  const request = body && new Pkcs10CertificateRequest(new Uint8Array(Buffer.from(body, "base64")));
  if (!request || request.attributes.length > 1 || !(await request.verify())) return undefined;
  // The same goes for a second list of extensions.
  if (request.attributes.some(({ values }) => values.length > 1)) return undefined;
  const names = request
    .getExtensions(ALTERNATIVE_NAMES)
    .flatMap(({ rawData }) => new SubjectAlternativeNameExtension(rawData).names.toJSON());
  return { subject: request.subjectName.toJSON(), names };
}

/** The whole IPv6 /64 is the server's. */
function rangesOf(found: NodeServer): (IPRange | undefined)[] {
  if (found.kind === "cloud") {
    const { public_net: publicNet, private_net: privateNet } = found.server;
    const addresses = [publicNet.ipv4?.ip ?? "", ...privateNet.map(({ ip }) => ip)];
    return [...addresses.map(parseAddress), parseRange(publicNet.ipv6?.ip ?? "")];
  }
  const { server_ip: ipv4, server_ipv6_net: prefix } = found.server;
  return [parseAddress(ipv4 ?? ""), parseAddress(found.privateIP ?? ""), parseRange(`${prefix}/64`)];
}
