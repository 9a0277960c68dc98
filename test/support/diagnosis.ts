import { errorMessage } from "../../runtime/index.ts";
import type { LocalStack } from "./local-stack.ts";
import { recentLogs } from "./process.ts";
import { clusters } from "./resources.ts";

/** What to read when a cluster does not get where it should: logs, guests' problems and conditions. */
export async function diagnose({ management, guests }: LocalStack): Promise<string> {
  const sections = [recentLogs(12), ...guests.problems()];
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
