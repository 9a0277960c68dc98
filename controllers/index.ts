import { LABEL } from "../hetzner/ownership.ts";
import { Projects } from "../hetzner/projects.ts";
import { adoptionController } from "./adoption/controller.ts";
import { credentialControllers } from "./identity/index.ts";
import { capacityControllers } from "./capacity/index.ts";
import { clusterController } from "./cluster/index.ts";
import { machineController } from "./machine/index.ts";
import type { ManagerContext } from "./manager-context.ts";
import { countRequests, monitoring } from "./monitoring/index.ts";
import { orphanCollector } from "./orphans/index.ts";
import { poolControllers } from "./pool/index.ts";
import { remediationControllers } from "./remediation/index.ts";
import { Caches } from "./shared/caches.ts";
import type { Context, Runnable } from "./shared/context.ts";
import { CredentialStore } from "./shared/credentials.ts";
import { MACHINE_KINDS } from "./shared/kinds.ts";
import { Supervisor } from "./workload/hosted/supervisor.ts";

function controllersOf(context: Context): Runnable[] {
  const supervisor = new Supervisor(context);
  return [
    clusterController(context, supervisor),
    ...MACHINE_KINDS.map((kind) => machineController(context, kind)),
    monitoring(context),
    adoptionController(context, supervisor),
    ...credentialControllers(context),
    ...poolControllers(context),
    ...remediationControllers(context),
    ...capacityControllers(context),
    ...orphanCollector(context),
    supervisor,
  ];
}

/** Runs every controller until the signal aborts, and resolves when they have stopped. A rejection ends the manager. */
export async function runControllers(manager: ManagerContext, signal: AbortSignal): Promise<void> {
  const caches = new Caches(manager);
  const projects = openProjects(manager);
  const context: Context = { ...manager, caches, projects, credentials: new CredentialStore(manager.kube, caches) };
  caches.hetznerClusters.onChange(({ type, key }) => {
    if (type === "deleted") projects.release(key);
  });
  signal.addEventListener("abort", () => projects.close());
  const controllers = controllersOf(context);
  const caching = caches.run(signal);
  try {
    await caches.synced();
    manager.logger.info("Starting controllers");
    await Promise.all([caching, ...controllers.map((controller) => controller.run(signal))]);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    projects.close();
  }
}

function openProjects({ clock, options, mayWrite, registry }: ManagerContext): Projects {
  return new Projects({
    clock,
    endpoint: options.hcloudEndpoint,
    deadlineMs: options.hetznerDeadlineMs,
    userAgent: `caphz/${options.version}`,
    serverSelector: LABEL.clusterID,
    onRequest: countRequests(registry),
    beforeWrite: () => {
      if (!mayWrite()) throw new Error("This manager no longer holds the lease, so it writes nothing.");
    },
  });
}
