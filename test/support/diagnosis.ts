import { errorMessage } from "../../runtime/index.ts";
import type { LocalStack } from "./local-stack.ts";
import type { ManagementCluster } from "./management-cluster.ts";
import { recentLogs } from "./process.ts";
import { clusters } from "./resources.ts";

/** The tree of conditions of each cluster. */
export async function describeClusters(management: ManagementCluster): Promise<string> {
  const sections: string[] = [];
  try {
    for (const { metadata } of await management.kube.list(clusters)) {
      const args = ["describe", "cluster", metadata.name, `--namespace=${metadata.namespace}`, "--echo"];
      sections.push(await management.clusterctl(args, { timeoutMs: 30_000 }));
    }
  } catch (error) {
    sections.push(errorMessage(error));
  }
  return sections.join("\n");
}

/** What to read when a cluster does not get where it should: logs, guests' problems and conditions. */
export async function diagnose({ management, guests }: LocalStack): Promise<string> {
  return [recentLogs(12), ...guests.problems(), await describeClusters(management)].join("\n");
}
