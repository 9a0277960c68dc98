import { DELETE_FOR_MOVE_ANNOTATION, PREFIX } from "../../api/names.ts";
import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { clusterLabels, LABEL, ownerKey } from "../../hetzner/ownership.ts";
import type { Resource, Server } from "../../hetzner/wire.ts";
import { RecentMap } from "../../runtime/index.ts";
import type { Access } from "../shared/access.ts";
import { BY, type Caches } from "../shared/caches.ts";
import { MACHINE_KINDS } from "../shared/kinds.ts";
import { annotation, hasAnnotation } from "../shared/state.ts";
import { firstFew } from "../shared/wording.ts";

/** The user's word that nothing else manages the resources made until this time. In a backup it covers no later one. */
export const CONFIRMED_ANNOTATION = `${PREFIX}orphans-confirmed-until`;
/** The owner of anything younger may simply not be in the cache yet. */
export const GRACE_MS = 2 * 60_000;
const NAMED_AT_MOST = 5;

export function ageMs({ created }: Resource, nowMs: number): number {
  return nowMs - Date.parse(created);
}

/** The cluster's servers in the inventory. */
export function serversOf({ project, identity }: Access): Server[] {
  return project.servers.owned(clusterLabels(identity)).filter(({ status }) => status !== "deleting");
}

/** Whether the cache lacks the server's machine. */
export function isStray(caches: Caches, { labels }: Resource): boolean {
  return caches.infraMachinesBy(BY.ownerKey, labels[LABEL.ownerKey] ?? "").length === 0;
}

export function unconfirmed<T extends Resource>(hetznerCluster: HetznerCluster, resources: readonly T[]): T[] {
  const text = annotation(hetznerCluster, CONFIRMED_ANNOTATION) ?? "";
  // Date.parse would take a bare number for a year.
  const untilMs = /^\d{4}-\d\d-\d\dT/.test(text) ? Date.parse(text) : NaN;
  return resources.filter(({ created }) => !(Date.parse(created) <= untilMs));
}

/** Accidents leave orphans one at a time. Many at once mean that it is the owners that are missing. */
export function isLargeShare(orphans: number, total: number): boolean {
  return orphans > 10 || (orphans >= 2 && orphans > total / 4);
}

export function confirmCommand({ metadata }: HetznerCluster, resources: readonly Resource[]): string {
  const until = new Date(Math.max(...resources.map(({ created }) => Date.parse(created)))).toISOString();
  return `kubectl annotate --overwrite -n ${metadata.namespace} hetznercluster ${metadata.name} ${CONFIRMED_ANNOTATION}=${until}`;
}

export function listOf(resources: readonly Resource[]): string {
  const names = resources.map(({ name, id }) => `${name} (${id})`);
  return firstFew(names, NAMED_AT_MOST);
}

/** Returns a test of whether this manager has seen a server's machine being deleted, which no copy has of a newer server. */
export function watchDepartures(caches: Caches): (server: Resource) => boolean {
  const departed = new RecentMap<string, true>(10_000);
  for (const kind of MACHINE_KINDS) {
    caches.infraMachines[kind].onChange(({ type, object }) => {
      const { namespace = "", name } = object.metadata;
      if (type === "deleted" && !hasAnnotation(object, DELETE_FOR_MOVE_ANNOTATION))
        departed.set(ownerKey(namespace, { kind, name }), true);
    });
  }
  return ({ labels }) => departed.get(labels[LABEL.ownerKey] ?? "") === true;
}
