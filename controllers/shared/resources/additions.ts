import type { HetznerCluster } from "../../../api/v1beta2/index.ts";
import type { LoadBalancerService } from "../../../hetzner/wire.ts";
import { STATE, stateOf, withState } from "../objects/index.ts";
import type { ClusterScope } from "./scope.ts";

/** What caphz has added to resources that the user brought. Each is recorded before it is added. */
export interface Additions {
  subnet?: { network: number; range: string };
  /** `replaced` holds the user's services as they were, where the spec asks for the same port. */
  loadBalancer?: { id: number; ports: number[]; network?: number; replaced?: LoadBalancerService[] };
  /** Firewalls of the user's that are applied to the servers of a role. */
  firewalls?: { role: string; id: number }[];
}

export function additionsOf(cluster: HetznerCluster): Additions {
  return stateOf<Additions>(cluster, STATE.additions);
}

export function recordAdditions({ reconciliation }: ClusterScope, change: Additions): Promise<void> {
  return reconciliation.store({ annotations: withState(reconciliation.object, STATE.additions, change) });
}
