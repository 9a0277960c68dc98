import { BLOCK_MOVE_ANNOTATION } from "../../api/names.ts";
import type { HetznerCluster, HetznerClusterSpec } from "../../api/v1beta2/index.ts";
import type { Caller } from "../../hetzner/budget.ts";
import { HetznerError } from "../../hetzner/errors.ts";
import { loadBalancerChanges, type WantedLoadBalancer } from "../../hetzner/load-balancer-changes.ts";
import type { Labels, LoadBalancer, LoadBalancerService } from "../../hetzner/wire.ts";
import { caphClusterLabels } from "../adoption/caph.ts";
import { isAdopted } from "../adoption/stage.ts";
import type { Access } from "../shared/access.ts";
import { missingRetryMs } from "../shared/failures.ts";
import { BLOCKS_MOVE } from "../shared/loop.ts";
import type { Pass, Reconciled } from "../shared/pass.ts";
import { annotation, STATE } from "../shared/state.ts";

/** What it takes to find a cluster's resources. Machines have it too. */
export interface LookupScope extends Access {
  readonly caller: Caller;
  /** When to look again for something that the spec names and the project lacks. */
  readonly missingRetryMs: number;
}

export interface ClusterScope extends LookupScope {
  readonly pass: Pass<HetznerCluster>;
  readonly spec: HetznerClusterSpec;
}

export function lookupScope<T extends Reconciled>(pass: Pass<T>, access: Access, caller: Caller): LookupScope {
  return { ...access, caller, missingRetryMs: missingRetryMs(pass.object, pass.context.clock.now()) };
}

/** Labels that a new resource gets besides those of ownership. CAPH's keep the way back open. */
export function extraLabels({ hetznerCluster }: LookupScope): Labels {
  return isAdopted(hetznerCluster) ? caphClusterLabels(hetznerCluster) : {};
}

/**
 * Records, before a create, that there may be something to clean up. clusterctl move waits meanwhile. If the cluster's
 * very first create is refused the record goes again, or the next token would have to see what never existed.
 */
export async function announced<T>({ pass }: ClusterScope, create: () => Promise<T>): Promise<T> {
  const first = annotation(pass.object, STATE.created) === undefined;
  const annotations = { [STATE.creating]: "true", [STATE.created]: "true", [BLOCK_MOVE_ANNOTATION]: BLOCKS_MOVE };
  await pass.store({ finalizer: true, annotations });
  try {
    return await create();
  } catch (error) {
    if (first && error instanceof HetznerError && !error.unclear)
      await pass.store({ annotations: { [STATE.creating]: "", [STATE.created]: "", [BLOCK_MOVE_ANNOTATION]: null } });
    throw error;
  }
}

export async function changeLoadBalancer(
  { project, caller }: LookupScope,
  balancer: LoadBalancer,
  wanted: WantedLoadBalancer,
): Promise<void> {
  for (const { command, body, expect } of loadBalancerChanges(balancer, wanted)) {
    await project.loadBalancers.act(balancer.id, command, body, caller, expect);
  }
}

/** What caphz has added to resources that the user brought. Each is recorded before it is added. */
export interface Additions {
  subnet?: { network: number; range: string };
  /** `replaced` holds the user's services as they were, where the spec asks for the same port. */
  loadBalancer?: { id: number; ports: number[]; network?: number; replaced?: LoadBalancerService[] };
  /** Firewalls of the user's that are applied to the servers of a role. */
  firewalls?: { role: string; id: number }[];
}

export function additionsOf(cluster: HetznerCluster): Additions {
  try {
    return { ...(JSON.parse(annotation(cluster, STATE.additions) ?? "{}") as Additions) };
  } catch {
    // With no record, nothing is taken off.
    return {};
  }
}

export function recordAdditions({ pass }: ClusterScope, change: Additions): Promise<void> {
  const text = JSON.stringify({ ...additionsOf(pass.object), ...change });
  return pass.store({ annotations: { [STATE.additions]: text === "{}" ? "" : text } });
}
