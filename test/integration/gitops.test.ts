import { expect } from "vitest";
import { API_VERSION, FINALIZER, RELEASE_ANNOTATION } from "../../api/names.ts";
import { identities } from "../../controllers/shared/objects/index.ts";
import { secrets } from "../../runtime/index.ts";
import { namespaces } from "../support/resources.ts";
import { DEFAULT_CLUSTER_SPEC, eventually, setToken, test } from "../support/scenario/index.ts";

const key = { hcloudToken: "hcloud" };

/** Removes the object as the loss of a management cluster would: nothing is cleaned up. */
async function lose(handle) {
  await handle.patch({ metadata: { annotations: { [RELEASE_ANNOTATION]: "" }, finalizers: null } });
  await handle.kube.delete(handle.resource, handle);
}

test("applying the original manifest again in any way changes nothing, here or at Hetzner", async ({
  aCluster,
  manager,
  kubectl,
  project,
  idle,
}) => {
  const spec = { ...DEFAULT_CLUSTER_SPEC, controlPlaneEndpoint: { host: "", port: 443 } };
  const cluster = await aCluster({ spec });
  const input = JSON.stringify({ apiVersion: API_VERSION, kind: "HetznerCluster", metadata: { name: "prod" }, spec });
  const before = await cluster.ready();
  const writes = project.writes().length;

  for (const verb of [["apply", "--server-side"], ["apply"], ["replace"]]) {
    await kubectl([...verb, "-f", "-"], { input });
    const { finalizers, generation, ownerReferences } = before.metadata;
    expect(await cluster.ready()).toMatchObject({ ...before, metadata: { finalizers, generation, ownerReferences } });
  }
  await idle(manager);

  expect(project.writes()).toHaveLength(writes);
});

test("a cluster waits for a Secret that arrives last, and its deletion for one that was forced away", async ({
  aCluster,
  startManager,
  kube,
  namespace,
  project,
}) => {
  const manager = await startManager();
  const cluster = await aCluster({ spec: { hetznerSecretRef: { name: "late", key } } });
  const secret = { namespace, name: "late" };
  expect(await cluster.reaches("SecretNotFound")).toMatchObject({ status: "False" });
  await setToken(kube, namespace, project.token, "late");
  const machine = await (await cluster.provisioned()).addMachine("one");
  await machine.ready();

  await manager.kill();
  await kube.mergePatch(secrets, secret, { metadata: { finalizers: null } });
  await kube.delete(secrets, secret);
  await cluster.delete();
  await startManager();
  expect((await cluster.reaches("SecretNotFound")).message).toContain(`${namespace}/late`);
  expect(project.servers).toHaveLength(1);
  await setToken(kube, namespace, project.token, "late");

  await Promise.all([machine.gone(), cluster.gone()]);
  expect(project.leftovers()).toEqual([]);
  await eventually(async () => expect((await kube.get(secrets, secret)).metadata.finalizers).toBeUndefined());
});

test("objects that are restored without status find their resources again, also from the cluster ID alone", async ({
  aCluster,
  startManager,
  kube,
  project,
}) => {
  let manager = await startManager();
  const spec = { hcloudPlacementGroups: [{ name: "main" }], firewalls: { controlPlane: { rules: [] } } };
  const cluster = await (await aCluster({ spec })).provisioned();
  const machine = await cluster.addMachine("one", { controlPlane: true, spec: { placementGroupName: "main" } });
  const serverID = (await machine.ready()).status.serverID;
  await eventually(async () => expect((await cluster.get()).status.controlPlaneLoadBalancer.targets).toHaveLength(1));
  const [original, writes] = [await cluster.get(), project.writes().length];
  const restore = async (handle, change = (object) => object) => {
    const { metadata, spec: stored } = await handle.get();
    await lose(handle);
    const object = { metadata: { ...metadata, uid: undefined, resourceVersion: undefined }, spec: stored };
    await kube.create(handle.resource, change(object));
  };
  const fromGit = ({ metadata: { name, namespace, ownerReferences }, spec: { clusterID } }) => ({
    metadata: { name, namespace, ownerReferences },
    spec: { ...DEFAULT_CLUSTER_SPEC, ...spec, clusterID },
  });

  for (const change of [undefined, fromGit]) {
    await manager.kill();
    await restore(cluster, change);
    await restore(machine);
    manager = await startManager();

    const { status, metadata, spec: restored } = await cluster.ready();
    expect((await machine.ready()).status).toMatchObject({ serverID, initialization: { provisioned: true } });
    expect(metadata.finalizers).toEqual([FINALIZER]);
    expect(restored).toEqual(original.spec);
    expect(status.networkStatus.id).toBe(original.status.networkStatus.id);
    expect(status.firewalls).toEqual(original.status.firewalls);
    expect(project.writes().slice(writes)).toEqual([]);
  }
});

test("a cluster uses an identity only while that allows its namespace, by list or by selector", async ({
  aCluster,
  manager: _manager,
  kube,
  namespace,
  project,
}) => {
  const [vault, identityRef] = [`${namespace}-vault`, { name: namespace }];
  await kube.create(namespaces, { metadata: { name: vault } });
  await setToken(kube, vault, project.token);
  const allow = (allowedNamespaces) => kube.mergePatch(identities, identityRef, { spec: { allowedNamespaces } });
  const cluster = await aCluster({ spec: { hetznerSecretRef: undefined, identityRef } });
  await cluster.reaches("IdentityNotFound");
  await kube.create(identities, {
    metadata: identityRef,
    spec: { secretRef: { namespace: vault, name: "hcloud", key } },
  });
  await cluster.reaches("NamespaceNotAllowed");
  expect(project.requests).toEqual([]);

  await allow({ selector: { matchLabels: { team: namespace } } });
  await kube.mergePatch(namespaces, { name: namespace }, { metadata: { labels: { team: namespace } } });
  const machine = await (await cluster.provisioned()).addMachine("one");
  await machine.ready();
  await kube.mergePatch(namespaces, { name: namespace }, { metadata: { labels: { team: "other" } } });
  await cluster.reaches("NamespaceNotAllowed", "CredentialsReady");
  await allow({ selector: null, list: [namespace] });
  await cluster.reaches("Ready", "CredentialsReady");

  await kube.delete(identities, identityRef);
  await cluster.remove();
  expect(project.leftovers()).toEqual([]);
  await eventually(async () => expect(await kube.get(identities, identityRef)).toBeUndefined());
});

test("hetznerSecretRef cannot lead into another namespace", async ({
  aCluster,
  manager: _manager,
  kube,
  namespace,
  project,
}) => {
  const vault = `${namespace}-vault`;
  await kube.create(namespaces, { metadata: { name: vault } });
  await setToken(kube, vault, project.token, "other");
  const refs = [
    { name: "other", namespace: vault },
    { name: `${vault}/other` },
    { name: `../../${vault}/secrets/other` },
  ];

  for (const [index, ref] of refs.entries()) {
    const cluster = await aCluster({ name: `c${index}`, spec: { hetznerSecretRef: { ...ref, key } } });
    await cluster.reaches("SecretNotFound");
  }

  expect(project.requests).toEqual([]);
  expect((await kube.get(secrets, { namespace: vault, name: "other" })).metadata.finalizers).toBeUndefined();
});
