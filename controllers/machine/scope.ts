import type { HetznerMachine } from "../../api/v1beta2/index.ts";
import type { Caller, Priority } from "../../hetzner/budget.ts";
import { LABEL } from "../../hetzner/ownership.ts";
import { ready } from "../../runtime/index.ts";
import {
  type Access,
  accessMachine,
  callerFor,
  connect,
  identityOf,
  labelsOf,
  provesItself,
} from "../shared/access/index.ts";
import type { Result } from "../shared/conditions/index.ts";
import { Reconciliation } from "../shared/framework/index.ts";
import { clusterKeyOf, mayHaveServer, roleOf } from "../shared/objects/index.ts";
import { claim, lookupScope } from "../shared/resources/index.ts";
import type { ServerScope } from "../shared/server/index.ts";

export interface MachineScope extends ServerScope {
  readonly reconciliation: Reconciliation<HetznerMachine>;
}

export async function openMachine(
  reconciliation: Reconciliation<HetznerMachine>,
  priority: Priority,
): Promise<Result<MachineScope>> {
  const caller = callerFor(reconciliation.object, priority, reconciliation.signal);
  const access = await accessFor(reconciliation, caller);
  if (access.state !== "ready") return access;
  await access.status.project.servers.load(caller);
  const { object } = reconciliation;
  const labels = labelsOf(access.status.identity, object);
  const server = { spec: object.spec, role: roleOf(object), labels, ownerKey: labels[LABEL.ownerKey] ?? "" };
  return ready({ ...lookupScope(reconciliation, access.status, caller), ...server, reconciliation });
}

/** A managed-by HetznerCluster is never written to, so each of its machines stores an ID and a token's proof itself. */
async function accessFor(reconciliation: Reconciliation<HetznerMachine>, caller: Caller): Promise<Result<Access>> {
  const { context, object } = reconciliation;
  const hetznerCluster = context.caches.hetznerClusterOf(clusterKeyOf(object));
  if (!hetznerCluster || !provesItself(object, hetznerCluster)) return accessMachine(context, object);
  const connection = await connect(context, hetznerCluster);
  if (connection.state !== "ready") return connection;
  const inheritedID = identityOf(hetznerCluster)?.id;
  return claim(reconciliation, {
    connection: connection.status,
    caller,
    expectsResources: mayHaveServer(object),
    inheritedID,
  });
}
