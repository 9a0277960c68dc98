import fc from "fast-check";
import { expect, test } from "vitest";
import { isLabelValue } from "../lib/label-syntax.ts";
import { labelValue, ownerLabels, resourceName, selectorOf, serverNames } from "./ownership.ts";

const cluster = { id: "0123456789abcdef", namespace: "team", name: "prod" };
const kubernetesName = fc.stringMatching(
  /^[a-z0-9]([a-z0-9-]{0,40}[a-z0-9])?(\.[a-z0-9]([a-z0-9-]{0,40}[a-z0-9])?){0,3}$/,
  { size: "large" },
);
const hostName = /^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$/;

test("keeps the labels and names that users' resources carry", () => {
  expect(ownerLabels(cluster, { kind: "HetznerMachine", name: "worker-0" })).toMatchInlineSnapshot(`
    {
      "caphz.cluster.x-k8s.io/cluster": "prod",
      "caphz.cluster.x-k8s.io/cluster-id": "0123456789abcdef",
      "caphz.cluster.x-k8s.io/namespace": "team",
      "caphz.cluster.x-k8s.io/owner": "worker-0",
      "caphz.cluster.x-k8s.io/owner-key": "5c7ace4720",
      "caphz.cluster.x-k8s.io/owner-kind": "HetznerMachine",
    }
  `);
  expect(labelValue("a".repeat(70))).toMatchInlineSnapshot(
    `"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa-6bd5e50348"`,
  );
  expect(resourceName(cluster, "api")).toBe("prod-api-01234567");
  expect(serverNames(cluster, { kind: "HetznerMachine", name: "worker-0" })).toEqual(["worker-0", "worker-0-012345"]);
});

test("derives valid and distinct names from any two Kubernetes names", () => {
  const property = fc.property(kubernetesName, fc.constantFrom("a", "-a", ".a"), (name, suffix) => {
    const derived = [name, name + suffix].map((each) => [
      labelValue(each),
      resourceName({ ...cluster, name: each }, "api"),
      ...serverNames(cluster, { kind: "HetznerMachine", name: each }),
    ]);
    for (const [index, first] of derived[0].entries()) {
      expect(isLabelValue(first) && hostName.test(first), first).toBe(true);
      expect(first).not.toBe(derived[1][index]);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test.each(["a,b=c", "a b", "x in (y)", "!a", "a\n"])("refuses %j in a selector", (text) => {
  expect(() => selectorOf({ key: text })).toThrow("not a valid Hetzner label");
  expect(() => selectorOf({ [text]: "value" })).toThrow("not a valid Hetzner label");
});
