import { expect, test } from "vitest";
import type { Server } from "../../hetzner/wire.ts";
import { servingRequest } from "../../test/support/signing-requests.ts";
import { requestingNode, type SigningRequest } from "./signing-request.ts";
import { objectionTo } from "./verdict.ts";

const server = {
  name: "worker-1a2b3c",
  public_net: { ipv4: { ip: "127.130.0.5" }, ipv6: { ip: "2001:db8:1:2::/64" } },
  private_net: [{ network: 1, ip: "10.0.0.3" }],
} as unknown as Server;
const judge = (spec: SigningRequest["spec"]) =>
  objectionTo({ metadata: { name: "csr" }, spec }, { kind: "cloud", server });
const decoded = ({ request }: SigningRequest["spec"]) => Buffer.from(request, "base64").toString();
const encoded = (pem: string) => Buffer.from(pem).toString("base64");

test("accepts the server's names and its public, private and IPv6 addresses", async () => {
  const spec = await servingRequest("worker", [
    "worker",
    "worker-1a2b3c",
    "127.130.0.5",
    "10.0.0.3",
    "2001:db8:1:2::1",
  ]);
  expect(await judge(spec)).toBeUndefined();
  expect(await judge({ ...spec, usages: ["key encipherment", "digital signature", "server auth"] })).toBeUndefined();
});

test.for(["kubernetes", "*.worker", "10.0.0.4", "2001:db8:1:3::1", "worker@example.com", "spiffe://worker"])(
  "refuses the name %s",
  async (name) =>
    expect(await judge(await servingRequest("worker", ["worker", name]))).toMatch(/not a name or address/),
);

test.for([
  "O=system:masters, CN=system:node:worker",
  "O=system:nodes, CN=system:node:other",
  "O=system:nodes, O=a, CN=system:node:worker",
])("refuses the subject %s", async (subject) =>
  expect(await judge(await servingRequest("worker", ["worker"], subject))).toMatch(/subject must be/),
);

test("refuses other usages, other groups, no names, and what is not exactly one signed request", async () => {
  const spec = await servingRequest("worker", ["worker"]);
  expect(await judge({ ...spec, usages: ["digital signature", "server auth", "client auth"] })).toMatch(/usages/);
  expect(await judge({ ...spec, groups: ["system:authenticated"] })).toMatch(/system:nodes/);
  expect(await judge(await servingRequest("worker", []))).toMatch(/names no host/);
  const der = Buffer.from(decoded(spec).replaceAll(/-----.*-----|\s/g, ""), "base64");
  der.writeUInt8(der.readUInt8(der.length - 1) ^ 1, der.length - 1);
  const forged = `-----BEGIN CERTIFICATE REQUEST-----\n${der.toString("base64")}\n-----END CERTIFICATE REQUEST-----\n`;
  for (const pem of [forged, decoded(spec).repeat(2), "nonsense"]) {
    expect(await judge({ ...spec, request: encoded(pem) })).toMatch(/malformed/);
  }
});

test("leaves client certificates, other users and decided requests alone", async () => {
  const csr = { metadata: { name: "csr" }, spec: await servingRequest("worker", ["worker"]) };
  expect(requestingNode(csr)).toBe("worker");
  expect(requestingNode({ ...csr, status: { conditions: [{ type: "Denied" }] } })).toBeUndefined();
  for (const change of [{ signerName: "kubernetes.io/kube-apiserver-client-kubelet" }, { username: "admin" }]) {
    expect(requestingNode({ ...csr, spec: { ...csr.spec, ...change } })).toBeUndefined();
  }
});
