import { errorMessage } from "../../runtime/index.ts";
import { describeClusters } from "../support/diagnosis.ts";
import { recentLogs } from "../support/process.ts";
import type { Context } from "./context.ts";

/** What to read when a step fails: the logs of managers and guests, the conditions, and the cluster's Pods. */
export async function diagnose({ journey, guests, mirror }: Context): Promise<string> {
  const ask = async (...args: string[]): Promise<string> => journey.workload.kubectl(args, { timeoutMs: 20_000 });
  const sections = await Promise.all([
    ...guests.running.map((guest) => guest.describe()),
    describeClusters(journey.management),
    ask("get", "nodes,pods", "--all-namespaces", "--output=wide").catch(errorMessage),
    ask("events", "--all-namespaces", "--types=Warning").catch(errorMessage),
  ]);
  const missing = `Images that the mirror lacks: ${[...mirror.missingImages].join(", ") || "none"}`;
  return [recentLogs(8), ...sections, missing].join("\n").replaceAll(/(?<=^.{300}).+| +$/gm, "");
}
