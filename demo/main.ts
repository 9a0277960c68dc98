import { constants } from "node:os";
import { Command } from "commander";
import { errorMessage } from "../runtime/index.ts";
import { diagnose } from "../test/support/diagnosis.ts";
import { type LocalStack, startLocalStack } from "../test/support/local-stack.ts";
import { run } from "../test/support/process.ts";
import { createDisplay } from "./display.ts";
import { showRealNodes } from "./real-nodes.ts";
import { cluster, deleteCluster, steps } from "./steps.ts";
import { tellStory } from "./story.ts";

const { keep, realNodes } = new Command("npm run demo --")
  .description("Creates, scales and deletes a cluster with real Cluster API on a simulated Hetzner.")
  .option("--keep", "keep the cluster running until Ctrl-C, and print how to reach it")
  .option("--real-nodes", "boot each server's user data in a container, for a cluster that runs Pods (needs root)")
  .parse()
  .opts<{ keep?: boolean; realNodes?: boolean }>();

const display = createDisplay(process.stdout);

// Test support ends its processes and removes its files when this process exits.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}
process.stdout.on("error", () => process.exit(1));

async function sayHowToConnect({ management, guests, simulator, project }: LocalStack): Promise<void> {
  const workload = await guests.workload(cluster);
  const kubectl = (await run("sh", ["-c", "command -v kubectl"])).trim();
  display.say(`
Everything keeps running until Ctrl-C. In another terminal:

  ${kubectl} --kubeconfig ${management.kubeconfig} get clusters,machines,hetznermachines
  ${kubectl} --kubeconfig ${workload.kubeconfig} get nodes
  HCLOUD_ENDPOINT=${simulator.url} HCLOUD_TOKEN=${project.token} hcloud server list`);
}

async function showPlayedNodes(): Promise<void> {
  display.say("Start a management cluster. Only Hetzner and the servers' operating systems are simulated.");
  const stack = await startLocalStack({ onProgress: (doing) => display.say(`    ${doing}`) });
  try {
    await tellStory(keep ? steps : [...steps, deleteCluster], stack, display);
    await (keep ? sayHowToConnect(stack) : stack.stop());
  } catch (error) {
    console.error(await diagnose(stack));
    throw error;
  }
}

try {
  await (realNodes ? showRealNodes(keep === true) : showPlayedNodes());
} catch (error) {
  console.error(`\nThe demo failed: ${errorMessage(error)}`);
  process.exit(1);
}
