/** What to do next about the server of an owner that is being deleted. */
import type { Server } from "../../../hetzner/wire.ts";
import { isBooting } from "./boot-step.ts";
import type { Progress } from "./scope.ts";

const SHUTDOWN_DEADLINE_MS = 60_000;
/** How long a boot, during which Hetzner refuses the deletion, or a missing successor can hold it up. */
const PATIENCE_MS = 3 * 60_000;

export interface RemovalObservation {
  /** The first one with the owner's labels. */
  readonly server: Pick<Server, "status" | "created" | "protection"> | undefined;
  /** It was read after the deletion began, and after our last write. Labels and protection count only then. */
  readonly isFresh: boolean;
  readonly readAtMs: number;
  /** Until then a create may still turn up. */
  readonly settledAtMs: number;
  readonly holdsData: boolean;
  /** Something still depends on it, and soon will not. */
  readonly awaitsSuccessor: boolean;
  readonly progress: Progress["removal"];
  readonly nowMs: number;
}

export type RemovalStep =
  | { do: "finish" | "await-read" | "report-protection" | "await-hetzner" | "await-successor" | "shut-down" | "delete" }
  | { do: "read"; afterMs: number };

export function nextRemovalStep(observed: RemovalObservation): RemovalStep {
  const { server, readAtMs, settledAtMs, progress, nowMs } = observed;
  if (server?.protection?.delete) return { do: "report-protection" };
  if (!observed.isFresh) return { do: "await-read" };
  if (!server) return readAtMs > settledAtMs ? { do: "finish" } : { do: "read", afterMs: settledAtMs };
  const isNew = isBooting(server) && nowMs - Date.parse(server.created) < PATIENCE_MS;
  if (isNew || server.status === "deleting") return { do: "await-hetzner" };
  if (observed.awaitsSuccessor && nowMs - (progress?.sinceMs ?? nowMs) < PATIENCE_MS) return { do: "await-successor" };
  if (!observed.holdsData || server.status === "off") return { do: "delete" };
  // A shutdown in the future was stored before the date was set back. Sending it again starts the deadline anew.
  if (progress?.shutdownAtMs === undefined || progress.shutdownAtMs > nowMs) return { do: "shut-down" };
  const stoppingMs = nowMs - progress.shutdownAtMs;
  return stoppingMs < SHUTDOWN_DEADLINE_MS
    ? { do: "read", afterMs: nowMs + Math.max(2000, stoppingMs / 2) }
    : { do: "delete" };
}
