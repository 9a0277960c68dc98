import type { Resource } from "../../hetzner/wire.ts";
import { stalled } from "../../runtime/index.ts";
import type { ClusterScope } from "../cluster/scope.ts";
import type { Setback } from "../shared/reasons.ts";
import { ageMs, confirmCommand, GRACE_MS, isLargeShare, isStray, listOf, serversOf, unconfirmed } from "./strays.ts";

const CONDITION = "ServersAccountedFor";
const RECHECK_MS = 60_000;

/** Shows servers without a machine on the HetznerCluster. True when so many lack one that it may be a stale copy. */
export function reportStrays(scope: ClusterScope): boolean {
  const { pass } = scope;
  const { caches, clock, options } = pass.context;
  const servers = serversOf(scope);
  const all = servers.filter((server) => isStray(caches, server));
  const strays = all.filter((server) => ageMs(server, clock.now()) >= GRACE_MS);
  // Nothing else would tell of one that comes of age, or of a machine that turns up.
  if (all.length > 0) pass.requeueAfter(RECHECK_MS);
  const doubted = unconfirmed(pass.object, strays);
  const conflict = isLargeShare(doubted.length, servers.length);
  if (conflict) {
    const message = `Many servers carry the cluster's ID and have no machine here: ${listOf(doubted)}. This may be an old copy of a cluster that is managed elsewhere: if so, pause the Cluster. If nothing else manages them, run: ${confirmCommand(pass.object, doubted)}`;
    pass.setCondition(CONDITION, "False", "OwnershipConflict", message);
  } else if (strays.length > 0 && options.orphanCollector !== "disabled") {
    const message = `No machine here owns ${listOf(strays)}. Unless another management cluster has this cluster too, delete what is named in Hetzner, or leave it to --orphan-collector=enabled.`;
    pass.setCondition(CONDITION, "False", "ServersOrphaned", message);
  } else pass.removeCondition(CONDITION);
  return conflict;
}

/**
 * Stops a teardown, before it removes anything, while there is a server whose machine was never seen to go. The
 * cluster may live on in another management cluster, and still need its servers, load balancer and firewalls.
 */
export async function unknownServers(
  scope: ClusterScope,
  hasDeparted: (server: Resource) => boolean,
): Promise<Setback | undefined> {
  const { pass, project, caller } = scope;
  const find = (): Resource[] => unconfirmed(pass.object, serversOf(scope)).filter((server) => !hasDeparted(server));
  // The inventory may be older than such a server, or than its deletion.
  await project.servers.load(caller, find().length > 0 ? RECHECK_MS / 2 : RECHECK_MS);
  const unknown = find();
  if (unknown.length === 0) return undefined;
  return stalled(
    "ServersRemain",
    `No machine here owns ${listOf(unknown)}, so nothing more is removed: another management cluster may still run this cluster. To go on, delete what is named in Hetzner, or have it deleted with: ${confirmCommand(pass.object, unknown)}`,
    RECHECK_MS,
  );
}
