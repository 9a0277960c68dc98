import type { Resource } from "../../hetzner/wire.ts";
import { ready, stalled } from "../../runtime/index.ts";
import type { NotReady, Result } from "../shared/conditions/index.ts";
import {
  ageMs,
  type ClusterScope,
  confirmCommand,
  GRACE_MS,
  isLargeShare,
  lacksMachine,
  listOf,
  serversOf,
  unconfirmed,
} from "../shared/resources/index.ts";

const RECHECK_MS = 60_000;

function findOrphans(scope: ClusterScope): { young: boolean; orphans: Resource[]; contested: Resource[] } {
  const servers = serversOf(scope);
  const all = servers.filter((server) => lacksMachine(scope.context.caches, server));
  const orphans = all.filter((server) => ageMs(server, scope.context.clock.wallTime()) >= GRACE_MS);
  const open = unconfirmed(scope.reconciliation.object, orphans);
  return {
    young: all.length > orphans.length,
    orphans,
    contested: isLargeShare(open.length, servers.length) ? open : [],
  };
}

/** So many servers lack a machine that this may be an old copy of a cluster that is managed elsewhere. */
export function mayBeStaleCopy(scope: ClusterScope): boolean {
  return findOrphans(scope).contested.length > 0;
}

export function reportOrphans(scope: ClusterScope): Result {
  const { young, orphans, contested } = findOrphans(scope);
  // No event tells when a server becomes old enough to count, or when its machine turns up.
  if (young || orphans.length > 0) scope.reconciliation.requeueAfter(RECHECK_MS);
  if (contested.length > 0) {
    const message = `Many servers carry the cluster's ID and have no machine here: ${listOf(contested)}. This may be an old copy of a cluster that is managed elsewhere: if so, pause the Cluster. If nothing else manages them, run: ${confirmCommand(scope.reconciliation.object, contested)}`;
    return stalled("OwnershipConflict", message);
  }
  if (orphans.length === 0 || scope.context.options.orphanCollector === "disabled") return ready();
  const message = `No machine here owns ${listOf(orphans)}. Unless another management cluster has this cluster too, delete what is named in Hetzner, or leave it to --orphan-collector=enabled.`;
  return stalled("ServersOrphaned", message);
}

/**
 * Stops a teardown, before it removes anything, while there is a server whose machine was never seen to go. The
 * cluster may live on in another management cluster, and still need its servers, load balancer and firewalls.
 */
export async function unknownServers(
  scope: ClusterScope,
  hasDeparted: (server: Resource) => boolean,
): Promise<NotReady | undefined> {
  const { reconciliation, project, caller } = scope;
  const find = (): Resource[] =>
    unconfirmed(reconciliation.object, serversOf(scope)).filter((server) => !hasDeparted(server));
  // The inventory may be older than such a server, or than its deletion.
  await project.servers.load(caller, find().length > 0 ? RECHECK_MS / 2 : RECHECK_MS);
  const unknown = find();
  if (unknown.length === 0) return undefined;
  return stalled(
    "ServersRemain",
    `No machine here owns ${listOf(unknown)}, so nothing more is removed: another management cluster may still run this cluster. To go on, delete what is named in Hetzner, or have it deleted with: ${confirmCommand(reconciliation.object, unknown)}`,
    RECHECK_MS,
  );
}
