// What a release offered works in every later one. See docs/compatibility.md.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Cleanup } from "../support/cleanup.ts";
import { currentBuild, releasedBuild, RELEASES } from "../support/released/builds.ts";
import { crdsOf } from "../support/released/objects.ts";
import { crdBreaks } from "../support/released/schemas.ts";
import { bundleText, documentedConditionTypes, surfaceOf } from "../support/released/surface.ts";

const cleanup = new Cleanup();
afterAll(() => cleanup.run());

const surfaces = new Map();

beforeAll(async () => {
  const builds = [["current", await currentBuild()]];
  for (const release of RELEASES) builds.push([release.commit, await releasedBuild(release)]);
  await Promise.all(builds.map(async ([name, build]) => surfaces.set(name, await surfaceOf(build, cleanup))));
}, 400_000);

describe.for(RELEASES)("the current build keeps from release $commit", (release) => {
  test("every API field at both versions, with its type, default and allowed values", async () => {
    const released = crdsOf(await releasedBuild(release));

    expect(released.map(({ spec }) => spec.names.kind)).toContain("HetznerCluster");
    expect(crdBreaks(released, crdsOf(await currentBuild()))).toEqual([]);
  });

  // The example shows that the release was really read: of an empty list, nothing could be lost.
  test.for([
    ["subcommand", "commands", "caphz explain with 1 arguments"],
    ["flag, hidden ones too", "flags", "caphz manager --hcloudmachine-concurrency with a value"],
    ["environment variable", "variables", "cloud-controller-manager: HCLOUD_LOAD_BALANCERS_LOCATION"],
    ["JSON output field", "outputFields", "migrate: .clusters[].adopts[].id: number"],
    ["label", "labels", "certificates caphz.cluster.x-k8s.io/role=certificate"],
    ["condition type that a cluster shows", "conditionTypes", "HetznerCluster v1beta2 status: NetworkReady"],
    ["metric", "metrics", "manager: caphz_machines is a gauge"],
    ["Lease", "leases", "kube-system/cloud-controller-manager"],
  ])("every %s", ([_name, part, example]) => {
    const released = new Set(surfaces.get(release.commit)[part]);
    const current = new Set(surfaces.get("current")[part]);

    expect([...released]).toContain(example);
    expect([...released.difference(current)], "lost since the release").toEqual([]);
  });

  test("every condition type of its manual, as a string in the bundle", async () => {
    const types = documentedConditionTypes(await releasedBuild(release));
    const bundle = bundleText(await currentBuild());

    expect(types).toContain("RangesDistinct");
    expect(types.filter((type) => !bundle.includes(`"${type}"`))).toEqual([]);
  });
});

test("a clone that lacks a released commit is told how to get it", async () => {
  await expect(releasedBuild({ format: 1, commit: "1".repeat(40) })).rejects.toThrow(
    /lacks the released commit 1{40}.*git fetch --unshallow/,
  );
});
