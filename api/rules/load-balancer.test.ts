import { expect, test } from "vitest";
import { anObject, clusterSpec } from "../../test/support/api-samples.ts";
import { admit } from "../admit.ts";

const https = { protocol: "https", listenPort: 8443, destinationPort: 80 };
const tcp = { protocol: "tcp", listenPort: 9345, destinationPort: 9345 };
const cluster = (...extraServices) =>
  anObject("HetznerCluster", { ...clusterSpec, controlPlaneLoadBalancer: { region: "fsn1", extraServices } });

test("refuses a new https service, and names the fix", () => {
  for (const write of [{ object: cluster(https) }, { object: cluster(https), oldObject: cluster() }]) {
    const { allowed, findings } = admit(write);
    expect(allowed).toBe(false);
    expect(findings).toMatchObject([
      { path: "spec.controlPlaneLoadBalancer.extraServices[0].protocol", fix: expect.stringContaining("Use tcp") },
    ]);
  }
});

test("a stored https service leaves its cluster writable", () => {
  expect(admit({ object: cluster(https, tcp), oldObject: cluster(https) })).toMatchObject({ allowed: true });
});
