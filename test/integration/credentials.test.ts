// These HetznerClusters have no Cluster, so nothing reaches Hetzner: only the keeping of Secrets is at work.
import { expect } from "vitest";
import { FINALIZER, GROUP, WATCH_FILTER_LABEL } from "../../api/names.ts";
import { hetznerClusters, identities } from "../../controllers/shared/objects/index.ts";
import { getCondition, secrets } from "../../runtime/index.ts";
import { clusterSpec } from "../support/api-samples.ts";
import { eventually, test } from "../support/fixtures.ts";
import { namespaces } from "../support/resources.ts";

const key = { hcloudToken: "hcloud" };
const MOVE = "clusterctl.cluster.x-k8s.io/move";

function objectsIn(kube, namespace) {
  const ref = (name) => ({ namespace, name });
  const metadataOf = async (name) => (await kube.get(secrets, ref(name)))?.metadata;
  return {
    ref,
    metadataOf,
    secret: (name, more) => kube.create(secrets, { metadata: { ...ref(name), ...more }, stringData: { hcloud: "t" } }),
    cluster: (name, credentials, labels) =>
      kube.create(hetznerClusters, {
        metadata: { ...ref(name), labels },
        spec: { ...clusterSpec, hetznerSecretRef: undefined, ...credentials },
      }),
    held: (name) => eventually(async () => expect((await metadataOf(name)).finalizers).toEqual([FINALIZER])),
    free: (name) => eventually(async () => expect((await metadataOf(name)).finalizers).toBeUndefined()),
    gone: (name) => eventually(async () => expect(await metadataOf(name)).toBeUndefined()),
  };
}

const using = (name) => ({ hetznerSecretRef: { name, key } });

/** Waits until the manager has looked at Secrets again since `change`, and has nothing left to do. */
async function afterKeeperRan(manager, change) {
  const read = async (name) => {
    const lines = (await manager.metrics()).match(new RegExp(`^${name}\\{.*controller="credentials".*`, "gm")) ?? [];
    return lines.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  };
  const before = await read("controller_runtime_reconcile_total");
  await change();
  await eventually(async () => (await read("controller_runtime_reconcile_total")) > before);
  await eventually(
    async () => (await read("workqueue_depth")) + (await read("controller_runtime_active_workers")) === 0,
  );
}

test("a deleted Secret stays until the last cluster that uses it is gone", async ({ kube, namespace, manager }) => {
  const here = objectsIn(kube, namespace);
  await here.cluster("one", using("token"));
  await here.cluster("two", using("token"));
  await here.secret("token");
  await here.held("token");
  await kube.delete(secrets, here.ref("token"));

  await afterKeeperRan(manager, () => kube.delete(hetznerClusters, here.ref("one")));
  expect(await here.metadataOf("token")).toMatchObject({ finalizers: [FINALIZER], labels: { [MOVE]: "caphz" } });

  await kube.delete(hetznerClusters, here.ref("two"));
  await here.gone("token");
});

test("a Secret is released when the reference changes, also while no manager runs", async ({
  kube,
  namespace,
  startManager,
}) => {
  const here = objectsIn(kube, namespace);
  const manager = await startManager();
  await Promise.all(["first", "second", "third"].map((name) => here.secret(name)));
  await here.cluster("one", using("first"));
  await here.held("first");

  await kube.mergePatch(hetznerClusters, here.ref("one"), { spec: using("second") });
  await Promise.all([here.free("first"), here.held("second")]);
  await manager.kill();
  await kube.mergePatch(hetznerClusters, here.ref("one"), { spec: using("third") });
  await startManager();

  await Promise.all([here.free("second"), here.held("third")]);
  expect((await here.metadataOf("second")).labels).toBeUndefined();
});

test("CAPH's finalizers and owner references leave a Secret that caphz holds", async ({
  kube,
  namespace,
  startManager,
}) => {
  const here = objectsIn(kube, namespace);
  const { uid } = (await here.cluster("one", using("token"))).metadata;
  await here.secret("token", {
    finalizers: [`${GROUP}/caph-secret`, `hetznercluster.${GROUP}/secret`],
    ownerReferences: [{ apiVersion: `${GROUP}/v1beta1`, kind: "HetznerCluster", name: "one", uid }],
  });

  await startManager();

  await here.held("token");
  expect((await here.metadataOf("token")).ownerReferences).toBeUndefined();
});

test("a manager with a watch filter does not release the Secret of another shard's cluster", async ({
  kube,
  namespace,
  startManager,
}) => {
  const here = objectsIn(kube, namespace);
  const manager = await startManager({ flags: ["--watch-filter=a"] });
  await here.secret("token");
  for (const shard of ["a", "b"]) await here.cluster(shard, using("token"), { [WATCH_FILTER_LABEL]: shard });
  await here.held("token");

  await afterKeeperRan(manager, () => kube.delete(hetznerClusters, here.ref("a")));

  expect((await here.metadataOf("token")).finalizers).toEqual([FINALIZER]);
});

test("an identity reports its Secret, and both stay for a cluster in another manager's namespace", async ({
  kube,
  namespace,
  manager,
}) => {
  const [tenant, stranger] = [`${namespace}-tenant`, `${namespace}-stranger`];
  for (const name of [tenant, stranger]) await kube.create(namespaces, { metadata: { name } });
  const [here, there] = [objectsIn(kube, namespace), objectsIn(kube, tenant)];
  const identityRef = { name: namespace };
  const shows = (expected) =>
    eventually(async () => {
      const { metadata, status } = await kube.get(identities, identityRef);
      expect(getCondition(status?.conditions, "Ready")).toMatchObject(expected);
      expect(status.observedGeneration).toBe(metadata.generation);
    });
  const spec = { secretRef: { ...here.ref("shared"), key }, allowedNamespaces: { list: [namespace, tenant] } };
  await kube.create(identities, { metadata: identityRef, spec });
  await shows({ status: "False", reason: "SecretNotFound" });
  await here.secret("shared");
  await shows({ status: "True" });
  for (const name of [namespace, tenant, stranger]) await objectsIn(kube, name).cluster("one", { identityRef });
  await here.held("shared");
  expect((await here.metadataOf("shared")).ownerReferences).toMatchObject([{ kind: identities.kind, ...identityRef }]);

  await afterKeeperRan(manager, () => kube.delete(hetznerClusters, here.ref("one")));
  await kube.delete(identities, identityRef);
  await shows({ reason: "IdentityInUse", message: expect.stringContaining(`used by ${tenant}/one. `) });
  expect((await here.metadataOf("shared")).finalizers).toEqual([FINALIZER]);

  // The namespace that the identity does not allow holds nothing up.
  await kube.delete(hetznerClusters, there.ref("one"));
  await eventually(async () => expect(await kube.get(identities, identityRef)).toBeUndefined());
  await here.free("shared");
  expect((await here.metadataOf("shared")).ownerReferences).toBeUndefined();
});
