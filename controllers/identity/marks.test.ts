import { expect, test } from "vitest";
import { API_VERSION, FINALIZER } from "../../api/names.ts";
import { missingMarks } from "./marks.ts";

const move = "clusterctl.cluster.x-k8s.io/move";
const caph = ["infrastructure.cluster.x-k8s.io/caph-secret", "hetznercluster.infrastructure.cluster.x-k8s.io/secret"];
const unused = { identities: [], needed: false, movesWithNamespace: false, handedBack: false };
const used = { ...unused, needed: true, movesWithNamespace: true };
const owner = (kind, uid, apiVersion = API_VERSION) => ({ apiVersion, kind, name: "one", uid });
const marks = (metadata, use) => missingMarks({ metadata: { name: "hcloud", ...metadata } }, use, caph);

test("a Secret in use gets the finalizer and the move label once, and loses both afterwards", () => {
  const kept = { finalizers: ["other/tool", FINALIZER], labels: { [move]: "caphz" } };

  expect(marks({ finalizers: ["other/tool"] }, used)).toEqual(kept);
  expect(marks(kept, used)).toBeUndefined();
  expect(marks(kept, unused)).toEqual({ finalizers: ["other/tool"], labels: { [move]: null } });
});

test("the user's own move label stays", () => {
  expect(marks({ labels: { [move]: "" } }, unused)).toBeUndefined();
  expect(marks({ labels: { [move]: "" } }, used)).toEqual({ finalizers: [FINALIZER] });
});

test("CAPH's finalizers and owners give way to ours, and other owners stay", () => {
  const sealed = owner("SealedSecret", "s", "bitnami.com/v1alpha1");
  const ownerReferences = [owner("HetznerCluster", "c", "infrastructure.cluster.x-k8s.io/v1beta1"), sealed];

  expect(marks({ finalizers: caph, ownerReferences }, used)).toMatchObject({
    finalizers: [FINALIZER],
    ownerReferences: [sealed],
  });
  expect(marks({ finalizers: [...caph, FINALIZER], ownerReferences }, { ...unused, handedBack: true })).toEqual({
    finalizers: caph,
  });
});

test("CAPH's finalizer holds a Secret that was deleted before the takeover, until its last cluster is gone", () => {
  const deleted = { finalizers: [caph[0]], deletionTimestamp: "2026-01-01T00:00:00Z" };

  expect(marks(deleted, used).finalizers).toBeUndefined();
  expect(marks(deleted, unused)).toEqual({ finalizers: [] });
});

test("an identity owns its Secret until it is deleted, and a restored one replaces its old self", () => {
  const identity = { metadata: { name: "one", uid: "new" } };
  const leaving = { metadata: { ...identity.metadata, deletionTimestamp: "2026-01-01T00:00:00Z" } };
  const [stale, current] = ["old", "new"].map((uid) => ({ ownerReferences: [owner("HetznerClusterIdentity", uid)] }));

  expect(marks(stale, { ...unused, identities: [identity] })).toEqual(current);
  expect(marks(current, { ...unused, identities: [identity] })).toBeUndefined();
  expect(marks(current, { ...unused, identities: [leaving] })).toEqual({ ownerReferences: [] });
});
