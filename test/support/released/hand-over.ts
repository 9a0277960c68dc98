// An upgrade: a release builds and stores all kinds of things, is killed, and the current build takes its place.
import type { Cleanup } from "../cleanup.ts";
import type { ManagerProcess } from "../manager-process.ts";
import { currentBuild, type Release, releasedBuild } from "./builds.ts";
import { buildFleet, type CloudResources, type Fleet, resourcesIn, SERVICES } from "./fleet.ts";
import { type LostCreate, loseReplies, prepareWork } from "./in-flight.ts";
import { addressesOf, crdsOf, services, type Stored, storedObjects } from "./objects.ts";
import { storeSamples } from "./samples.ts";
import type { CustomResourceDefinition } from "./schemas.ts";
import { install, prepareFor, type Site, startSite } from "./site.ts";

export interface Upgrade {
  readonly site: Site;
  readonly fleet: Fleet;
  readonly lost: Map<string, LostCreate>;
  /** The current build's. */
  readonly manager: ManagerProcess;
  /** How the release left things. */
  readonly before: {
    readonly crds: CustomResourceDefinition[];
    readonly objects: Stored[];
    readonly resources: CloudResources;
    /** How many writes the fleet's project had had. */
    readonly writes: number;
    /** The status of each of the fleet's Services. */
    readonly addresses: unknown[];
  };
}

// A killed leader would keep its Lease for a while. Every cluster that waits for a reply takes up a worker.
const flags = ["--leader-elect=false", "--hetznercluster-concurrency=30"];

/** Takes out what any reconcile puts back. When it is back, the next manager has really looked at the object. */
async function markAsUnseen({ api: { kube } }: Site, { namespace }: Fleet, stored: readonly Stored[]): Promise<void> {
  const options = { subresource: "status" };
  for (const { resource, object } of stored) {
    if (resource.version !== "v1beta2" || object.metadata.namespace !== namespace) continue;
    await kube.mergePatch(resource, object.metadata, { status: { observedGeneration: null } }, options);
  }
  for (const name of Object.keys(SERVICES)) {
    await kube.mergePatch(
      services,
      { namespace: "default", name },
      { status: { loadBalancer: { ingress: null } } },
      options,
    );
  }
}

export async function upgradeFrom(release: Release, cleanup: Cleanup): Promise<Upgrade> {
  const [released, current, site] = await Promise.all([releasedBuild(release), currentBuild(), startSite(cleanup)]);
  const { api } = site;
  const old = await install(site, await prepareFor(site, released), { flags });
  const [fleet, work] = await Promise.all([buildFleet(site), prepareWork(site), storeSamples(api)]);
  const crds = crdsOf(released);
  const objects = await storedObjects(api, crds);
  const addresses = await Promise.all(Object.keys(SERVICES).map((name) => addressesOf(api, name)));
  const next = await prepareFor(site, current);
  const lost = await loseReplies(site, work);
  await old.stop("SIGKILL");

  const { project } = fleet;
  const before = { crds, objects, addresses, resources: resourcesIn(project), writes: project.writes().length };
  await markAsUnseen(site, fleet, objects);
  return { site, fleet, lost, before, manager: await install(site, next, { flags }) };
}
