import type { HetznerCluster, HetznerMachine } from "../../../api/v1beta2/index.ts";
import type { Caller, Priority } from "../../../hetzner/budget.ts";
import { type ClusterIdentity, ownerLabels } from "../../../hetzner/ownership.ts";
import type { Project } from "../../../hetzner/project.ts";
import type { Labels } from "../../../hetzner/wire.ts";
import { keyOf, type KubeObject, ready, waiting } from "../../../runtime/index.ts";
import type { Result } from "../conditions/index.ts";
import type { Context, Credentials } from "../framework/index.ts";
import { annotation, clusterKeyOf, clusterNameOf, isManagedElsewhere, STATE } from "../objects/index.ts";

export interface Connection {
  readonly hetznerCluster: HetznerCluster;
  readonly project: Project;
  readonly credentials: Credentials;
}

/** A connection whose token is known to be the right project's, so that what it cannot see is really gone. */
export interface Access extends Connection {
  readonly identity: ClusterIdentity;
}

/** An object that stores a cluster ID: a HetznerCluster, or a machine of a managed-by cluster. */
export type Claimant = HetznerCluster | HetznerMachine;

/** The audit trail puts each write of this caller down to `object`. */
export function callerFor(object: KubeObject, priority: Priority, signal: AbortSignal): Caller {
  return { priority, lane: clusterKeyOf(object) ?? "", signal, subject: object };
}

/** The project of the cluster's token, whichever project that is. Enough for the catalogue, not for a write. */
export async function connect(context: Context, hetznerCluster: HetznerCluster): Promise<Result<Connection>> {
  const found = await context.credentials.of(hetznerCluster);
  // The cluster may have gone meanwhile, and would then hold its project for ever.
  if (found.state !== "ready" || !context.caches.hetznerClusters.get(keyOf(hetznerCluster))) {
    context.projects.release(keyOf(hetznerCluster));
    return found.state === "ready" ? waiting("WaitingForCluster", "The HetznerCluster has gone.") : found;
  }
  const project = context.projects.hold(keyOf(hetznerCluster), found.status.token);
  return ready({ hetznerCluster, project, credentials: found.status });
}

export function claimOf(object: KubeObject): string {
  return `${object.metadata.namespace}/${clusterNameOf(object)}/${object.metadata.name}`;
}

/** The identity that an object has claimed. Undefined before the claim, and for a copy of another's manifest. */
export function identityOf(claimant: Claimant): ClusterIdentity | undefined {
  const [id, name] = [claimant.spec.clusterID, clusterNameOf(claimant)];
  if (!id || !name || annotation(claimant, STATE.claim) !== claimOf(claimant)) return undefined;
  return { id, namespace: claimant.metadata.namespace ?? "", name };
}

/** Whether a machine must find out for itself that the token is right, as no cluster reconciler does it. */
export function provesItself(machine: HetznerMachine, hetznerCluster: HetznerCluster): boolean {
  return isManagedElsewhere(hetznerCluster) || Boolean(machine.spec.clusterID);
}

export function accessCluster(context: Context, hetznerCluster: HetznerCluster): Promise<Result<Access>> {
  return accessAs(context, hetznerCluster, hetznerCluster);
}

export async function accessMachine(context: Context, machine: HetznerMachine): Promise<Result<Access>> {
  const hetznerCluster = context.caches.hetznerClusterOf(clusterKeyOf(machine));
  if (!hetznerCluster)
    return waiting("WaitingForCluster", `Cluster ${clusterNameOf(machine) ?? "(none)"} has no HetznerCluster.`);
  return accessAs(context, hetznerCluster, provesItself(machine, hetznerCluster) ? machine : hetznerCluster);
}

/** The labels that prove a resource to be this object's. */
export function labelsOf(identity: ClusterIdentity, owner: Claimant): Labels {
  return ownerLabels(identity, { kind: owner.kind, name: owner.metadata.name });
}

async function accessAs(context: Context, hetznerCluster: HetznerCluster, claimant: Claimant): Promise<Result<Access>> {
  const connection = await connect(context, hetznerCluster);
  if (connection.state !== "ready") return connection;
  const identity = identityOf(claimant);
  if (identity && annotation(claimant, STATE.token) === connection.status.project.fingerprint) {
    return ready({ ...connection.status, identity });
  }
  const { kind, metadata } = claimant;
  return waiting(
    "WaitingForCredentials",
    `The token is not confirmed for this cluster. See the conditions of ${kind} ${metadata.name}.`,
  );
}

/** Whether an object came with another object's claim. That much is known without a token. */
export function isCopy(object: Claimant): boolean {
  const stored = annotation(object, STATE.claim);
  return stored !== undefined && stored !== claimOf(object);
}
