import type { Command } from "commander";
import type { KubeFlags } from "../../inspect/connect.ts";
import { EXIT } from "../../inspect/output.ts";
import { endpointFrom } from "../shared/flags.ts";
import { addClusterFlags, newInspectCommand, runInspection } from "../shared/inspect-flags.ts";
import { version } from "../shared/version.ts";

export const migrateCommand: Command = newInspectCommand("migrate", {
  description: "Rehearse the move from CAPH to caphz, or back, and print its steps. It changes nothing",
  examples: `
caphz migrate           # what would be adopted, in every namespace, and what stands in the way
caphz migrate --back    # what going back to CAPH would lose`,
  exit1: "Something stands in the way",
}).option("--back", "Rehearse the way from caphz back to CAPH");
addClusterFlags(migrateCommand);

migrateCommand.action((flags: KubeFlags & { back?: true }) =>
  runInspection(migrateCommand, async (output) => {
    const { connectKube, obstacleCount, rehearse, rehearseWayBack, renderRehearsal } =
      await import("../../inspect/index.ts");
    const endpoint = endpointFrom(migrateCommand, process.env, "HCLOUD_ENDPOINT");
    const { kube } = await connectKube(flags);
    const target = { kubeconfig: flags.kubeconfig, context: flags.context, version };
    const work = flags.back
      ? rehearseWayBack(kube, target)
      : rehearse({ kube, target, endpoint, progress: output.progress });
    const report = await work.finally(() => kube.close());
    output.result(report, renderRehearsal);
    if (report.clusters.some(({ unread }) => unread)) return EXIT.failed;
    return obstacleCount(report) > 0 ? EXIT.findings : EXIT.ok;
  }),
);
