import { expect, test } from "vitest";
import type { NodeServer } from "../context.ts";
import { type AddressFamily, addressesOf, preferProvided } from "./addresses.ts";
import { labelsOf } from "./labels.ts";

const cloud = {
  kind: "cloud",
  server: {
    name: "a",
    public_net: { ipv4: { ip: "127.130.0.5" }, ipv6: { ip: "2001:db8:1:2::/64" } },
    private_net: [
      { network: 7, ip: "192.168.0.2" },
      { network: 1, ip: "10.0.0.3" },
    ],
    server_type: { name: "cx23" },
    location: { name: "hel1" },
  },
} as unknown as NodeServer;
const metal = {
  server_number: 1,
  server_name: "m",
  server_ip: "127.130.0.9",
  server_ipv6_net: "2001:db8:5::",
  product: "AX42",
  dc: "NBG1-DC6",
};
const listed = (found: NodeServer, family: AddressFamily, reported: string[] = []) =>
  addressesOf(found, { family, networkID: 1, reported }).map(({ address }) => address);

test("a Cloud Node has the family's public addresses, and the private one of the configured network only", () => {
  expect(listed(cloud, "ipv4")).toEqual(["a", "127.130.0.5", "10.0.0.3"]);
  expect(listed(cloud, "ipv6")).toEqual(["a", "2001:db8:1:2::1", "10.0.0.3"]);
});

test("a dedicated Node keeps the InternalIPs that make sense, and gets no empty address", () => {
  const reported = ["10.0.1.2", "127.130.0.9", "fd00::2"];
  expect(listed({ kind: "robot", server: metal }, "ipv4", reported)).toEqual(["m", "127.130.0.9", "10.0.1.2"]);
  expect(listed({ kind: "robot", server: metal }, "dualstack")).toEqual(["m", "2001:db8:5::1", "127.130.0.9"]);
  expect(listed({ kind: "robot", server: metal, privateIP: "10.0.1.9" }, "ipv4", reported).at(-1)).toBe("10.0.1.9");
  expect(listed({ kind: "robot", server: { ...metal, server_ip: null, server_ipv6_net: null } }, "dualstack")).toEqual([
    "m",
  ]);
});

test("the kubelet's --node-ip goes first and displaces its type, in any spelling", () => {
  const all = addressesOf(cloud, { family: "dualstack", networkID: 1, reported: [] });
  const preferred = (ips: string) => preferProvided(all, ips)?.map(({ address }) => address);
  expect(preferred("10.0.0.3,2001:db8:1:2:0:0:0:1")).toEqual(["10.0.0.3", "2001:db8:1:2::1", "a"]);
  expect(preferred("10.0.0.3,10.0.0.4")).toBeUndefined();
});

test("the zone label is the location, the old datacenter, or absent", () => {
  const zones = (["Location", "Datacenter", "None"] as const).map(
    (style) => labelsOf(cloud, style)["topology.kubernetes.io/zone"],
  );
  expect(zones).toEqual(["hel1", "hel1-dc2", undefined]);
});

test.for([
  [cloud, "2001:db8:1:2::beef"],
  [{ kind: "robot", server: metal } as unknown as NodeServer, "2001:db8:5::2"],
] as const)("a --node-ip anywhere in the server's /64 becomes its IPv6 address", ([found, provided]) => {
  const all = (ip: string) => addressesOf(found, { family: "ipv6", networkID: 1, reported: [], provided: ip });
  expect(preferProvided(all(provided), provided)?.[0]).toEqual({ type: "ExternalIP", address: provided });
  expect(preferProvided(all("2001:db8:9::1"), "2001:db8:9::1")).toBeUndefined();
});
