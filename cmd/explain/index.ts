import type { Command } from "commander";
import type { KubeFlags } from "../../inspect/connect.ts";
import { EXIT } from "../../inspect/output.ts";
import { addKubeFlags, newInspectCommand, runInspection } from "../shared/inspect-flags.ts";

export const explainCommand: Command = newInspectCommand("explain", {
  description: "Say why a cluster is not ready, and what to do next",
  examples: `
caphz explain prod
kubectl caphz explain -n team-a prod -o json`,
  exit1: "The cluster is not ready",
}).argument("<cluster>", "The name of a Cluster");
addKubeFlags(explainCommand, { allNamespaces: false });

explainCommand.action((name: string, flags: KubeFlags) =>
  runInspection(explainCommand, async (output) => {
    const { connectKube, explain, readClusterObjects, renderExplanation } = await import("../../inspect/index.ts");
    const { kube, namespace = "default" } = await connectKube(flags);
    output.progress("Reading the cluster's objects");
    const explanation = explain(await readClusterObjects(kube, namespace, name).finally(() => kube.close()));
    output.result(explanation, renderExplanation);
    return explanation.ready ? EXIT.ok : EXIT.findings;
  }),
);
