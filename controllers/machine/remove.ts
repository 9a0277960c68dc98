import type { HetznerMachine } from "../../api/v1beta2/index.ts";
import { providerIDOf } from "../../hetzner/addresses.ts";
import { SETTLE_MS } from "../../hetzner/collection.ts";
import { unless } from "../../hetzner/errors.ts";
import type { Server } from "../../hetzner/wire.ts";
import { ready, stalled, waiting } from "../../runtime/index.ts";
import { cachedLoadBalancer } from "../cluster/lookup.ts";
import { BY } from "../shared/caches.ts";
import { isCopy } from "../shared/claim.ts";
import type { Pass } from "../shared/pass.ts";
import type { Result, Setback } from "../shared/reasons.ts";
import { annotation, clusterKeyOf, isControlPlane, isDeleting, STATE } from "../shared/state.ts";
import { findRecorded } from "./apply.ts";
import { type MachineScope, type Memory, openMachine } from "./scope.ts";

const SHUTDOWN_DEADLINE_MS = 60_000;
/** Hetzner refuses to delete a server while it is being created, and the API's last target should have a successor. */
const PATIENCE_MS = 3 * 60_000;
const PROTECTED_RETRY_MS = 60_000;

const deleting = (retryAfterMs?: number): Setback => waiting("Deleting", "The server is being deleted.", retryAfterMs);

/** Deletes every server with the machine's labels, recorded or not. Ready once a read after the last write shows none. */
export async function removeMachine(pass: Pass<HetznerMachine>, memory: Memory): Promise<Result> {
  const { context, object } = pass;
  const hetznerCluster = context.caches.hetznerClusterOf(clusterKeyOf(object));
  if (isCopy(object) || (hetznerCluster && isCopy(hetznerCluster))) return ready();
  const opened = await openMachine(pass, memory, "urgent");
  if (opened.state !== "ready") return opened.reason === "ClusterIDInUse" ? ready() : opened;
  const scope = opened.status;
  const { servers } = scope.project;
  // Labels, protection and volumes are judged on a fresh read, which all deletions of the moment share.
  memory.readAfterMs ??= context.clock.now();
  if (!servers.readSince(scope.ownerKey, memory.readAfterMs))
    return pass.condition("Ready")?.reason === "Protected"
      ? stalled("Protected", pass.condition("Ready")?.message ?? "")
      : deleting();
  if (object.spec.providerID) {
    const recorded = await findRecorded(scope);
    if (recorded.state !== "ready" && recorded.reason === "ServerNotOwned")
      context.events.warning(
        object,
        "ServerNotOwned",
        `The server of ${object.spec.providerID} lacks this machine's labels, and is kept.`,
      );
  }
  const [server] = servers.owned(scope.labels);
  if (server) return removeServer(scope, server);
  const restartedMs = annotation(object, STATE.creating) && !memory.gone ? scope.project.openedAtMs + SETTLE_MS : 0;
  return servers.readSince(scope.ownerKey, Math.max(restartedMs, servers.unsettledUntilMs(scope.labels)))
    ? ready()
    : deleting();
}

async function removeServer(scope: MachineScope, server: Server): Promise<Setback> {
  const { pass, project, caller, memory } = scope;
  const nowMs = pass.context.clock.now();
  const rereadAfter = (delayMs: number): void => {
    memory.readAfterMs = pass.context.clock.now() + delayMs;
    project.servers.readSince(scope.ownerKey, memory.readAfterMs);
  };
  if (server.protection?.delete) {
    rereadAfter(PROTECTED_RETRY_MS);
    return stalled(
      "Protected",
      `Server ${server.name} (${server.id}) is protected from deletion. Lift the protection in Hetzner to go on.`,
    );
  }
  const booting =
    ["initializing", "starting"].includes(server.status) && nowMs - Date.parse(server.created) < PATIENCE_MS;
  if (booting || server.status === "deleting") return deleting(30_000);
  memory.deletingSinceMs ??= nowMs;
  if (awaitsSuccessor(scope, server) && nowMs - memory.deletingSinceMs < PATIENCE_MS) return deleting(1000);
  const holdsData = isControlPlane(pass.object) || Boolean(server.volumes?.length);
  if (holdsData && server.status !== "off" && nowMs < (memory.shutdownAtMs ?? nowMs) + SHUTDOWN_DEADLINE_MS) {
    if (memory.shutdownAtMs === undefined && server.status === "running")
      await unless(["not_found"], project.servers.command(server, "shutdown", undefined, caller));
    memory.shutdownAtMs ??= nowMs;
    rereadAfter(Math.max(2000, (nowMs - memory.shutdownAtMs) / 2));
    return deleting();
  }
  try {
    await project.servers.delete(server.id, caller);
  } catch (error) {
    // It may be protected by now, or gone although the reply was lost.
    memory.readAfterMs = nowMs + Math.min(30_000, nowMs - memory.deletingSinceMs);
    throw error;
  }
  memory.gone ||= pass.object.spec.providerID === providerIDOf(server) || !pass.object.spec.providerID;
  if (server.volumes?.length)
    pass.context.events.normal(
      scope.hetznerCluster,
      "VolumesDetached",
      `Server ${server.name} (${server.id}) was deleted. Its volumes stay: ${server.volumes.join(", ")}.`,
    );
  rereadAfter(0);
  return deleting();
}

/** The cluster's reconciler takes a control plane off the load balancer as soon as another one is healthy. */
function awaitsSuccessor(scope: MachineScope, server: Server): boolean {
  const { caches } = scope.pass.context;
  const { object } = scope.pass;
  if (!isControlPlane(object) || isDeleting(caches.clusterOf(object)) || isDeleting(scope.hetznerCluster)) return false;
  const others = caches.infraMachinesBy(BY.controlPlaneOf, clusterKeyOf(object) ?? "");
  const successor = others.some((other) => !isDeleting(other) && !isDeleting(caches.machineOf(other)));
  return successor && cachedLoadBalancer(scope)?.targets.some((target) => target.server?.id === server.id) === true;
}
