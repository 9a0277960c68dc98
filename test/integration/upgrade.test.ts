// What users stored with a release opens whole in the current build. See docs/compatibility.md.
import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from "vitest";
import { Cleanup } from "../support/cleanup.ts";
import { eventually } from "../support/eventually.ts";
import { lastLines } from "../support/process.ts";
import { RELEASES } from "../support/released/builds.ts";
import { deleteFleet, POOL_SIZE, resourcesIn, SERVICES } from "../support/released/fleet.ts";
import { upgradeFrom } from "../support/released/hand-over.ts";
import { addressesOf, storedObjects } from "../support/released/objects.ts";
import { writesBeyondLabels } from "../support/scenario/caph.ts";

const LOST_CREATES = [
  ["machine", "servers"],
  ["cluster", "networks"],
  ["cluster", "load_balancers"],
  ["cluster", "firewalls"],
  ["cluster", "placement_groups"],
  ["Service", "load_balancers"],
  ["Service", "certificates"],
];

// The tests of lost creates only watch, and all of them must do so from the start.
vi.setConfig({ maxConcurrency: 20 });

// A bundle runs in real time, and waits half a minute for a create whose outcome it does not know.
const patiently = (check) => eventually(check, { timeoutMs: 100_000, intervalMs: 500 });
const idsIn = (project) => Object.values(resourcesIn(project)).flatMap((list) => list.map(({ id }) => id));
const isServing = ({ status }) =>
  Boolean(status?.loadBalancer?.ingress) ||
  Boolean(status?.conditions?.some(({ type, status: value }) => type === "Ready" && value === "True"));

/** What a user wrote, by object and version. */
function contents(stored) {
  const entries = stored.map(({ object: { apiVersion, kind, metadata, spec } }) => [
    `${apiVersion} ${kind} ${metadata.namespace}/${metadata.name}`,
    { spec, uid: metadata.uid, labels: metadata.labels ?? {} },
  ]);
  return Object.fromEntries(entries);
}

describe.for(RELEASES)("an upgrade from release $commit, format $format", (release) => {
  const cleanup = new Cleanup();
  let upgrade;

  beforeAll(async () => {
    upgrade = await upgradeFrom(release, cleanup);
  }, 400_000);
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lastLines(upgrade.manager.logs(), 20))));
  afterAll(() => cleanup.run());

  describe.concurrent("takes over what the release left", () => {
    test.for(LOST_CREATES)("a %s uses the one of its %s whose reply was lost", async ([owner, path]) => {
      const { project, route, id, owner: object } = upgrade.lost.get(`kept ${owner} ${path}`);

      await patiently(async () => expect(await object.find()).toSatisfy(isServing));

      // The load balancer of the certificate's Service is in the same project, and was made before.
      const made = project.writes().filter((each) => `${each.method} ${each.route}` === route && each.status < 400);
      expect(made.at(-1).written).toContain(id);
      expect(idsIn(project)).toContain(id);
    });

    test.for(LOST_CREATES)("a deleted %s takes along the one of its %s whose reply was lost", async ([owner, path]) => {
      const { project, id, owner: object } = upgrade.lost.get(`deleted ${owner} ${path}`);

      await patiently(async () => expect(await object.find()).toBeUndefined());

      expect(idsIn(project)).not.toContain(id);
      // Only the Services' cluster has a server, with its two addresses, that is meant to stay.
      await eventually(() => expect(project.leftovers()).toHaveLength(owner === "Service" ? 3 : 0));
    });

    test("every object reads the same at both versions, also after an edit through each", async () => {
      const { site, before } = upgrade;
      const kept = before.objects.filter(({ object }) => !object.metadata.namespace?.startsWith("deleted-"));
      const versions = before.crds.flatMap(({ spec }) => spec.versions.map(({ name }) => `${spec.names.kind} ${name}`));
      expect(new Set(kept.map(({ resource }) => `${resource.kind} ${resource.version}`))).toEqual(new Set(versions));

      // A later release may add a field with a default, and a label.
      expect(contents(await storedObjects(site.api, before.crds))).toMatchObject(contents(kept));
      for (const { resource, object } of kept) {
        const metadata = { annotations: { [`edited-at-${resource.version}`]: "true" } };
        await site.api.kube.mergePatch(resource, object.metadata, { metadata });
      }
      expect(contents(await storedObjects(site.api, before.crds))).toMatchObject(contents(kept));
    });
  });

  // The tests from here on follow one another. The ones above gave the manager half a minute to do harm.
  test("keeps every server and resource of a running fleet, and writes nothing to Hetzner but labels", async () => {
    const { site, fleet, before } = upgrade;
    const { project, borrowing, owning, pool } = fleet;

    await eventually(async () => {
      const stored = await storedObjects(site.api, before.crds);
      const own = stored.filter(
        ({ resource, object }) => resource.version === "v1beta2" && object.metadata.namespace === fleet.namespace,
      );
      const unseen = own.filter(({ object }) => object.status?.observedGeneration !== object.metadata.generation);
      expect(unseen.map(({ object }) => `${object.kind} ${object.metadata.name}`)).toEqual([]);
    });
    for (const each of [borrowing, owning, ...borrowing.machines, ...owning.machines]) await each.ready();
    await borrowing.reaches("Ready", "CloudControllerReady");
    await pool.settled(POOL_SIZE);
    const addresses = await Promise.all(Object.keys(SERVICES).map((name) => addressesOf(site.api, name)));

    expect(writesBeyondLabels({ writes: () => project.writes().slice(before.writes) })).toEqual([]);
    expect(resourcesIn(project)).toMatchObject(before.resources);
    expect(addresses).toEqual(before.addresses);
    expect([...pool.drained]).toEqual([]);
  });

  test("goes on with a remediation at its second reboot, and then asks for a replacement", async () => {
    const { project, remediation } = upgrade.fleet;
    const commands = () => project.writes().flatMap(({ path }) => /\/(reboot|reset|poweron)$/.exec(path)?.[1] ?? []);
    await remediation.patch({ spec: { strategy: { timeoutSeconds: 3000 } } });
    await remediation.reaches("Rebooting");
    expect(commands()).toEqual(["reboot"]);

    await remediation.patch({ spec: { strategy: { timeoutSeconds: 1 } } });
    await remediation.reaches("Replacing");

    expect(commands()).toEqual(["reboot", "reset"]);
  });

  test("deletes the fleet, and leaves what it borrowed as it was before", async () => {
    const { fleet } = upgrade;

    await deleteFleet(fleet);

    await eventually(() => expect(resourcesIn(fleet.project)).toEqual(fleet.borrowed));
  });
});
