import { expect, test } from "vitest";
import { planAdoption } from "./plan.ts";

const labels = { "caph-cluster-shop": "owned" };
const found = {
  servers: [{ id: 1, name: "md-0", labels: { ...labels, "machine.caph-name": "md-0" } }],
  networks: [{ id: 2, name: "shop", labels, servers: [1], load_balancers: [3] }],
  loadBalancers: [
    { id: 3, name: "api", labels, public_net: { ipv4: { ip: "192.0.2.3" }, ipv6: {} }, private_net: [], targets: [] },
  ],
  placementGroups: [{ id: 4, name: "shop-md", labels, servers: [] }],
};
const ofCaph = (kind) => [`infrastructure.cluster.x-k8s.io/${kind}`];

function subject({ namespace = "a", finalizers = ofCaph("hetznercluster"), host, providerID, annotations, status }) {
  const spec = {
    controlPlaneEndpoint: { host },
    controlPlaneLoadBalancer: { enabled: true },
    hcloudNetwork: { enabled: true },
    hcloudPlacementGroups: [{ name: "md" }],
  };
  const metadata = { name: "md-0", finalizers: finalizers.length > 0 ? ofCaph("hcloudmachine") : [] };
  return {
    cluster: { kind: "HetznerCluster", metadata: { namespace, name: "shop", finalizers, annotations }, spec, status },
    machines: [{ kind: "HCloudMachine", metadata, spec: { providerID } }],
  };
}

function decide(fields, more = {}) {
  const plan = planAdoption({ subject: subject(fields), namesakes: [], found, fingerprint: "f", ...more });
  return {
    ...plan,
    ids: plan.adoptions.map(({ resource }) => resource.id),
    reasons: plan.obstacles.map(({ reason }) => reason),
  };
}

test("names and labels alone give a fresh cluster nothing", () => {
  expect(decide({ finalizers: [] })).toMatchObject({ fromCaph: false, ids: [], reasons: [] });
});

test("CAPH's finalizer alone adopts nothing, and lets nothing be created beside what may be the cluster's", () => {
  expect(decide({})).toMatchObject({ ids: [], reasons: Array(4).fill("EvidenceMissing") });
});

test("the endpoint proves the load balancer, and through it the rest", () => {
  expect(decide({ host: "192.0.2.3" })).toMatchObject({ ids: [2, 3, 4, 1], reasons: [] });
});

test("a load balancer that nothing points to needs the user's word", () => {
  expect(decide({ providerID: "hcloud://1" }).reasons).toEqual(["EvidenceMissing"]);
  const annotations = { "caphz.cluster.x-k8s.io/adopt": "9, 3" };
  expect(decide({ providerID: "hcloud://1", annotations })).toMatchObject({ ids: [2, 3, 4, 1], reasons: [] });
});

test("a namesake in another project is no rival, and one that names the same server is", () => {
  const rival = (providerID) => ({ namesakes: [subject({ namespace: "b", providerID })] });
  const ours = { host: "192.0.2.3", providerID: "hcloud://1" };
  expect(decide(ours, rival("hcloud://99")).reasons).toEqual([]);
  expect(decide(ours, rival("hcloud://1"))).toMatchObject({
    sharedNetwork: { id: 2 },
    reasons: ["ResourceShared", "ResourceShared"],
  });
});

test("what another caphz cluster has adopted is not taken from it", () => {
  const taken = { ...found.loadBalancers[0], labels: { ...labels, "caphz.cluster.x-k8s.io/cluster-id": "other" } };
  const { reasons } = decide({ host: "192.0.2.3" }, { found: { ...found, loadBalancers: [taken] } });
  expect(reasons).toEqual(["ResourceShared"]);
});

test("another project with a like-named cluster is told from the right one", () => {
  const fields = { providerID: "hcloud://99", status: { networkStatus: { id: 98 } } };
  expect(decide(fields)).toMatchObject({ ids: [], reasons: expect.arrayContaining(["ProjectMismatch"]) });
});
