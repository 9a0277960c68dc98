import { expect, test } from "vitest";
import { CLUSTER_NAME_LABEL } from "../../api/names.ts";
import { LABEL, ownerLabels, roleLabels } from "../../hetzner/ownership.ts";
import { classify } from "./classify.ts";

const anOwner = (kind, name, cluster, clusterID) => ({
  kind,
  metadata: { namespace: "a", name, labels: { [CLUSTER_NAME_LABEL]: cluster } },
  spec: { clusterID },
});
const aResource = (kind, labels) => ({ kind, id: 1, name: "n", protected: false, monthlyCost: "1.00", labels });
const aServer = (id, namespace, name, owner) =>
  aResource("server", ownerLabels({ id, namespace, name }, { kind: "HetznerMachine", name: owner }));
const brief = ({ clusters }) =>
  clusters.map((each) => `${each.name} ${each.status}: ${each.resources.map(({ status }) => status).join()}`);

test("a copied manifest does not make orphans of the original's servers", () => {
  const owners = { objects: [anOwner("HetznerCluster", "copy", "copy", "id")] };
  expect(brief(classify([aServer("id", "a", "prod", "m")], owners))).toEqual(["prod unknown: unknown"]);
});

test("the machines of a managed-by cluster are shown together", () => {
  const owners = { objects: ["m1", "m2"].map((name) => anOwner("HetznerMachine", name, "prod", name)) };
  expect(brief(classify([aServer("m1", "a", "prod", "m1"), aServer("m2", "a", "prod", "m2")], owners))).toEqual([
    "prod known: owned,owned",
  ]);
});

test("what could not be looked for is not called unknown", () => {
  const standalone = aResource("load_balancer", { [LABEL.clusterID]: "s", ...roleLabels("service-load-balancer") });
  const resources = [aServer("x", "a", "mine", "m"), aServer("y", "b", "theirs", "m"), standalone];
  expect(brief(classify(resources, { objects: [], onlyNamespace: "a" }))).toEqual([
    "mine unknown: unknown",
    "theirs unchecked: unchecked",
    "undefined standalone: unchecked",
  ]);
});
