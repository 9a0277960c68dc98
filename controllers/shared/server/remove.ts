import { providerIDOf } from "../../../hetzner/addresses.ts";
import { unless } from "../../../hetzner/errors.ts";
import { carries } from "../../../hetzner/ownership.ts";
import type { Server } from "../../../hetzner/wire.ts";
import { wallOffsetMs } from "../../../lib/clock.ts";
import { ready, stalled, waiting } from "../../../runtime/index.ts";
import type { NotReady, Result } from "../conditions/index.ts";
import { intentOf } from "../framework/index.ts";
import { holdsData } from "../resources/index.ts";
import { nextRemovalStep } from "./removal-step.ts";
import { progressOf, recordProgress, serverByID, type ServerScope } from "./scope.ts";

const PROTECTED_RETRY_MS = 60_000;

const deleting = (retryAfterMs?: number): NotReady => waiting("Deleting", "The server is being deleted.", retryAfterMs);

export interface Removal {
  /** The server that the owner has on record. It is read by its ID, since a list can lag. */
  recordedID: number | undefined;
  awaitsSuccessor(server: Server): boolean;
}

/** Deletes every server with the owner's labels, recorded or not. Ready once a read that is the last word shows none. */
export async function removeServer(scope: ServerScope, removal: Removal): Promise<Result> {
  const { context, reconciliation, project, labels, ownerKey } = scope;
  const isFresh = project.servers.isFresh(ownerKey);
  if (isFresh) await project.servers.accountFor(labels, scope.caller);
  if (isFresh && removal.recordedID !== undefined) await warnIfForeign(scope, removal.recordedID);
  const [server] = project.servers.owned(labels);
  const nowMs = context.clock.wallTime();
  // The step compares the inventory's times with stored ones, so it gets them all as wall times.
  const offsetMs = wallOffsetMs(context.clock);
  const progress = progressOf(scope).removal;
  const step = nextRemovalStep({
    server,
    isFresh,
    readAtMs: project.servers.readAtMs(ownerKey) + offsetMs,
    settledAtMs: project.once.settledAtMs({ labels, intents: [intentOf(reconciliation)] }) + offsetMs,
    holdsData: server !== undefined && (scope.role === "control-plane" || holdsData(server)),
    awaitsSuccessor: server !== undefined && removal.awaitsSuccessor(server),
    progress,
    nowMs,
  });
  if (step.do === "read") project.servers.expire(ownerKey, step.afterMs - nowMs);
  if (!server) return step.do === "finish" ? ready() : deleting();
  const sinceMs = Math.min(progress?.sinceMs ?? nowMs, nowMs);
  switch (step.do) {
    case "report-protection":
      if (isFresh) project.servers.expire(ownerKey, PROTECTED_RETRY_MS);
      return stalled(
        "Protected",
        `Server ${server.name} (${server.id}) is protected from deletion. Lift the protection in Hetzner to go on.`,
      );
    case "await-hetzner":
      return deleting(30_000);
    case "await-successor":
      await recordProgress(scope, { removal: { ...progress, sinceMs } });
      return deleting(1000);
    case "shut-down":
      if (server.status === "running")
        await unless(["not_found"], project.servers.command(server, "shutdown", undefined, scope.caller));
      await recordProgress(scope, { removal: { sinceMs, shutdownAtMs: nowMs } });
      project.servers.expire(ownerKey, 2000);
      return deleting();
    case "delete":
      return deleteServer(scope, server, { ...progress, sinceMs });
    default:
      return deleting();
  }
}

async function warnIfForeign(scope: ServerScope, id: number): Promise<void> {
  const server = await serverByID(scope, id);
  if (!server || carries(server, scope.labels)) return;
  const message = `The server of ${providerIDOf(server)} lacks this machine's labels, and is kept.`;
  scope.context.events.warning(scope.reconciliation.object, "ServerNotOwned", message);
}

async function deleteServer(scope: ServerScope, server: Server, removal: { sinceMs: number }): Promise<NotReady> {
  const { context, project, ownerKey } = scope;
  try {
    await project.servers.delete(server.id, scope.caller);
  } catch (error) {
    // It may be protected by now, or gone although the reply was lost. The wait for that read paces the retries.
    project.servers.expire(ownerKey, Math.min(30_000, context.clock.wallTime() - removal.sinceMs));
    await recordProgress(scope, { removal });
    throw error;
  }
  if (server.volumes?.length) {
    const message = `Server ${server.name} (${server.id}) was deleted. Its volumes stay: ${server.volumes.join(", ")}.`;
    context.events.normal(scope.hetznerCluster, "VolumesDetached", message);
  }
  project.servers.expire(ownerKey, 0);
  return deleting();
}
