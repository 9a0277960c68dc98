import { expect, test } from "vitest";
import { PublicAddresses } from "./public-addresses.ts";

test.for([
  ["198.18", undefined],
  ["198.18", "127.0.0.1"],
  ["203.0", "198.19.0.2"],
])("gives out no address from %s, which is not loopback, while it listens on %s", ([prefix, host]) => {
  expect(() => new PublicAddresses(prefix, host)).toThrow("publicPrefix must be two octets from 127.0 to 127.255");
});
