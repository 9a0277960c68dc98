/** The manager's way into a workload cluster. */
import type { ClusterIdentity } from "../../../hetzner/ownership.ts";
import { type Connection, KubeClient } from "../../../runtime/index.ts";
import type { Context, ManagerContext } from "../framework/index.ts";

export const KUBECONFIG_SUFFIX = "-kubeconfig";
export const LARGEST_REPLY_BYTES = 16 * 2 ** 20;

/** From the Secret that Cluster API keeps. Undefined until that holds one. */
export async function kubeconfigOf(
  { credentials }: Context,
  { namespace, name }: ClusterIdentity,
): Promise<string | undefined> {
  const encoded = (await credentials.secret({ namespace, name: name + KUBECONFIG_SUFFIX }))?.data?.value;
  return encoded ? Buffer.from(encoded, "base64").toString() : undefined;
}

export function workloadClient(
  { registry, options }: ManagerContext,
  connection: Connection,
  mayWrite?: ManagerContext["mayWrite"],
): KubeClient {
  return new KubeClient({
    connection,
    registry,
    metricsHost: "workload",
    userAgent: `caphz/${options.version}`,
    deadlineMs: options.kubeDeadlineMs,
    maxResponseBytes: LARGEST_REPLY_BYTES,
    mayWrite,
  });
}
