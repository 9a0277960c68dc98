/** The hosted controllers copy the token into the workload cluster. This records under which names, for as long as they do. */
import { ready, stalled } from "../../runtime/index.ts";
import type { Result } from "../shared/conditions/index.ts";
import { STATE, tokenCopyNames } from "../shared/objects/index.ts";
import type { ClusterScope } from "../shared/resources/index.ts";

export async function followTokenCopies({ reconciliation, spec }: ClusterScope): Promise<Result> {
  const copied = tokenCopyNames(reconciliation.object);
  const skips = spec.skipCreatingHetznerSecretInWorkloadCluster === true;
  if (skips || spec.hetznerSecretRef) {
    await reconciliation.store({ annotations: { [STATE.tokenCopies]: skips ? "" : copied.join(",") } });
    return ready();
  }
  if (copied.length === 0) return ready();
  return stalled(
    "TokenCopyStale",
    `An identity's token is never copied, so Secret ${copied.join(" and ")} in the workload cluster's kube-system keeps the old token. Keep it yourself, and set spec.skipCreatingHetznerSecretInWorkloadCluster.`,
  );
}
