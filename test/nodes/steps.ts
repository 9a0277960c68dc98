import { errorMessage } from "../../runtime/index.ts";
import { deleteCluster } from "../journey/remove.ts";
import { serveTraffic } from "../journey/serve.ts";
import type { Context } from "./context.ts";
import { diagnose } from "./diagnosis.ts";

export interface Step {
  title: string;
  /** Resolves to what it found, and throws if that is not what the title promises. */
  run(context: Context): Promise<string>;
}

export const serveStep: Step = {
  title: "A Deployment answers through its load balancer",
  run: ({ journey }) => serveTraffic(journey),
};

export const deleteStep: Step = {
  title: "Deletion leaves an empty project",
  run: ({ journey, project }) => deleteCluster(journey, () => project.leftovers()),
};

/** Resolves to the number of steps that passed. Each builds on those before it, so the first failure ends the run. */
export async function runSteps(steps: readonly Step[], context: Context): Promise<number> {
  for (const [index, step] of steps.entries()) {
    console.log(`\n${step.title}`);
    const startedMs = Date.now();
    try {
      const found = await step.run(context);
      console.log(`  Done in ${Math.round((Date.now() - startedMs) / 1000)} s: ${found}`);
    } catch (error) {
      console.log(`${await diagnose(context)}\n\nFailed: ${step.title}\n${errorMessage(error)}`);
      return index;
    }
  }
  return steps.length;
}
