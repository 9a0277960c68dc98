import { CONTROL_PLANE_LABEL } from "../api/names.ts";
import { systemClock } from "../lib/clock.ts";
import { createLogger, Informer, keyOf, type ObjectRef } from "../runtime/index.ts";
import type { LocalStack } from "../test/support/local-stack.ts";
import { clusters, machines } from "../test/support/resources.ts";

export interface MachineRow {
  name: string;
  controlPlane: boolean;
  phase: string;
  ready: boolean;
  /** Such as "cx23 in fsn1". Empty without a server. */
  server: string;
}

/** The present state of one cluster. */
export interface ClusterView {
  /** Undefined while there is no Cluster. */
  phase(): string | undefined;
  machines(): MachineRow[];
}

export function watchCluster(
  { management, project }: LocalStack,
  cluster: ObjectRef,
  signal: AbortSignal,
): ClusterView {
  const logger = createLogger({ level: "silent" });
  const common = { kube: management.kube, namespace: cluster.namespace, clock: systemClock, logger };
  const knownClusters = new Informer({ ...common, resource: clusters });
  const knownMachines = new Informer({ ...common, resource: machines });
  for (const informer of [knownClusters, knownMachines]) void informer.run(signal);
  return {
    phase() {
      const found = knownClusters.get(keyOf(cluster));
      return found && (found.status?.phase ?? "Pending");
    },
    machines() {
      const servers = new Map(project.servers.map((server) => [`hcloud://${server.id}`, server]));
      const rows = knownMachines.list().map(({ metadata, spec, status }) => {
        const server = servers.get(spec.providerID ?? "");
        return {
          name: metadata.name,
          controlPlane: CONTROL_PLANE_LABEL in (metadata.labels ?? {}),
          phase: status?.phase ?? "Pending",
          ready: status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false,
          server: server ? `${server.server_type.name} in ${server.location.name}` : "",
        };
      });
      return rows.sort((a, b) => a.name.localeCompare(b.name));
    },
  };
}
