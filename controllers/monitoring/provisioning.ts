import type { HetznerMachine } from "../../api/v1beta2/index.ts";
import type { Clock } from "../../lib/clock.ts";
import { type Change, getCondition, Histogram, perRegistry, type Registry } from "../../runtime/index.ts";
import type { Reason } from "../shared/conditions/index.ts";
import { isControlPlane } from "../shared/objects/index.ts";

const WAITS_FOR_OTHERS: readonly string[] = [
  "WaitingForMachine",
  "WaitingForCluster",
  "WaitingForBootstrapData",
] satisfies Reason[];

const durationMetric = perRegistry(
  (registers) =>
    new Histogram({
      name: "caphz_machine_provision_duration_seconds",
      help: "From the time that a machine could be given a server until that server runs.",
      labelNames: ["role"],
      buckets: [10, 20, 30, 45, 60, 90, 120, 180, 300, 600, 1800, 3600],
      registers,
    }),
);

/** A handler for the changes of one kind of machine. */
export function timeProvisioning(registry: Registry, clock: Clock): (change: Change<HetznerMachine>) => void {
  const duration = durationMetric(registry);
  for (const role of ["control-plane", "worker"]) duration.zero({ role });
  /** Undefined while the machine waits for Cluster API. */
  const startedMs = new Map<string, number | undefined>();
  return ({ type, key, object }) => {
    // A machine that arrives with its server was moved, restored, or begun by another manager.
    if (type === "added" && !object.spec.providerID) startedMs.set(key, undefined);
    if (type === "deleted") startedMs.delete(key);
    if (!startedMs.has(key)) return;
    const sinceMs = startedMs.get(key) ?? clock.now();
    if (object.status?.initialization?.provisioned) {
      startedMs.delete(key);
      duration.observe({ role: isControlPlane(object) ? "control-plane" : "worker" }, (clock.now() - sinceMs) / 1000);
      return;
    }
    const reason = getCondition(object.status?.conditions, "Ready")?.reason ?? "";
    startedMs.set(key, WAITS_FOR_OTHERS.includes(reason) ? undefined : sinceMs);
  };
}
