import type { HetznerMachine } from "../../api/v1beta2/index.ts";
import type { Priority } from "../../hetzner/budget.ts";
import { LABEL } from "../../hetzner/ownership.ts";
import type { Labels } from "../../hetzner/wire.ts";
import { ready } from "../../runtime/index.ts";
import { type LookupScope, lookupScope } from "../cluster/scope.ts";
import {
  type Access,
  accessMachine,
  callerFor,
  connect,
  identityOf,
  labelsOf,
  provesItself,
} from "../shared/access.ts";
import { claim } from "../shared/claim.ts";
import type { Pass } from "../shared/pass.ts";
import type { Result } from "../shared/reasons.ts";
import { annotation, clusterKeyOf, STATE } from "../shared/state.ts";

/** What a machine's reconciles remember between them. Losing it, as in a restart, costs time and nothing else. */
export interface Memory {
  /** The server that is being started. */
  start?: { serverID: number; deadlineMs: number; sinceMs: number; tries: Map<string, number> };
  failedStarts: number;
  /** After a failed start: no create before this, and why. */
  retry?: { atMs: number; why: string };
  /** During deletion: a read must have begun after this. */
  readAfterMs?: number;
  deletingSinceMs?: number;
  shutdownAtMs?: number;
  /** The server of the provider ID is known to be gone. */
  gone?: boolean;
}

export interface MachineScope extends LookupScope {
  readonly pass: Pass<HetznerMachine>;
  readonly memory: Memory;
  /** What a server must carry to be this machine's. */
  readonly labels: Labels;
  readonly ownerKey: string;
}

export async function openMachine(
  pass: Pass<HetznerMachine>,
  memory: Memory,
  priority: Priority,
): Promise<Result<MachineScope>> {
  const caller = callerFor(pass.object, priority, pass.signal);
  const access = await accessFor(pass, priority);
  if (access.state !== "ready") return { ...access, passing: true };
  await access.status.project.servers.load(caller);
  const labels = labelsOf(access.status.identity, pass.object);
  return ready({
    ...lookupScope(pass, access.status, caller),
    pass,
    memory,
    labels,
    ownerKey: labels[LABEL.ownerKey] ?? "",
  });
}

/** A managed-by HetznerCluster is never written to, so each of its machines stores an ID and a token's proof itself. */
async function accessFor(pass: Pass<HetznerMachine>, priority: Priority): Promise<Result<Access>> {
  const { context, object } = pass;
  const hetznerCluster = context.caches.hetznerClusterOf(clusterKeyOf(object));
  if (!hetznerCluster || !provesItself(object, hetznerCluster)) return accessMachine(context, object);
  const connection = await connect(context, hetznerCluster);
  if (connection.state !== "ready") return connection;
  return claim(pass, {
    connection: connection.status,
    caller: callerFor(object, priority, pass.signal),
    expectsResources: Boolean(object.spec.providerID || annotation(object, STATE.creating)),
    inheritedID: identityOf(hetznerCluster)?.id,
  });
}
