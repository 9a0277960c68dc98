import type { HetznerCluster, HetznerClusterSpec } from "../../../api/v1beta2/index.ts";
import type { Caller } from "../../../hetzner/budget.ts";
import { Collection, type CreateRequest } from "../../../hetzner/collection.ts";
import type { Count, Intent } from "../../../hetzner/once.ts";
import { type Role, roleLabels } from "../../../hetzner/ownership.ts";
import type { Labels, Resource } from "../../../hetzner/wire.ts";
import type { KubeObject } from "../../../runtime/index.ts";
import { type Access, labelsOf } from "../access/index.ts";
import { missingRetryMs } from "../conditions/index.ts";
import { type Context, endingIntent, intending, type Reconciliation } from "../framework/index.ts";
import { annotation, STATE } from "../objects/index.ts";

/** What it takes to find a cluster's resources. Machines have it too. */
export interface LookupScope extends Access {
  readonly context: Context;
  readonly caller: Caller;
  /** When to look again for something that the spec names and the project lacks. */
  readonly missingRetryMs: number;
}

export interface ClusterScope extends LookupScope {
  readonly reconciliation: Reconciliation<HetznerCluster>;
  readonly spec: HetznerClusterSpec;
}

export function lookupScope(
  { context, object }: { context: Context; object: KubeObject },
  access: Access,
  caller: Caller,
): LookupScope {
  return { ...access, context, caller, missingRetryMs: missingRetryMs(object, context.clock.wallTime()) };
}

/** The ownership labels of a resource that belongs to the cluster as a whole. */
export function labelsFor({ identity, hetznerCluster }: Access, role: Role, part?: string): Labels {
  return { ...labelsOf(identity, hetznerCluster), ...roleLabels(role, part) };
}

/**
 * The intent to create one of a cluster's resources. Their names are fixed, so one record serves them all, and it
 * stands until the cluster is ready. If the very first create is refused the record goes again, or the next token
 * would have to see what never existed.
 */
export function clusterIntent({ reconciliation }: ClusterScope, name: string): Intent & Count {
  const { object } = reconciliation;
  const isFirst = annotation(object, STATE.created) === undefined;
  return {
    id: object.metadata.uid ?? "",
    name: annotation(object, STATE.creating) && name,
    store: () =>
      reconciliation.store({ finalizer: true, annotations: { ...intending("true"), [STATE.created]: "true" } }),
    async withdraw() {
      if (isFirst)
        await reconciliation.store({ annotations: { ...endingIntent(reconciliation.object), [STATE.created]: "" } });
    },
  };
}

/** Creates a resource that belongs to the cluster as a whole. `request.labels` are those of `labelsFor`. */
export function createForCluster<T extends Resource>(
  scope: ClusterScope,
  kind: Collection<T>,
  request: CreateRequest,
): Promise<T> {
  const labels = { ...scope.context.hooks.extraLabels(scope.hetznerCluster), ...request.labels };
  return scope.project.once.create(kind, { ...request, labels }, scope.caller, clusterIntent(scope, request.name));
}
