import { type Finding, warn } from "../finding.ts";
import type { HetznerClusterSpec } from "../v1beta2/index.ts";
import { repeats } from "./shared.ts";

/** Settings under `cloudController` that nothing would read. */
export function* checkIdleSettings({ cloudController = {} }: HetznerClusterSpec): Generator<Finding> {
  const { node, nodeLifecycle, service, csrApproval, robotServers = [] } = cloudController;
  for (const name of ["node", "nodeIPAM", "service"] as const) {
    const { enabled, ...settings } = cloudController[name] ?? {};
    const fields = Object.keys(settings).join(", ");
    if (!enabled && fields)
      yield warn(
        name,
        `sets ${fields} to no effect, as the controller is off`,
        `Set ${name}.enabled to true, or remove that`,
      );
  }
  const isRead = node?.enabled || nodeLifecycle?.enabled || service?.enabled || csrApproval?.enabled !== false;
  if (robotServers.length > 0 && !isRead)
    yield warn("robotServers", "has no effect, as no controller that serves Nodes is on", "Turn one on, or remove it");
  for (const [index, number] of repeats(robotServers.map((server) => server.number)))
    yield warn(`robotServers[${index}]`, `has no effect, as server ${number} is listed before`, "Remove one");
}
