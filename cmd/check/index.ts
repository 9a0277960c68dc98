import type { Command } from "commander";
import { EXIT } from "../../inspect/output.ts";
import { endpointFrom, namespaceName } from "../shared/flags.ts";
import { newInspectCommand, runInspection } from "../shared/inspect-flags.ts";

export const checkCommand: Command = newInspectCommand("check", {
  description:
    "Check manifests before applying them. With HCLOUD_TOKEN, also against the project, with a monthly price",
  examples: `
caphz check cluster.yaml
caphz check --warnings-as-errors -o json clusters/
clusterctl generate cluster prod | HCLOUD_TOKEN=... caphz check -`,
  exit1: "The manifests have errors",
})
  .argument("<file...>", "YAML or JSON files, folders of them, or - for standard input")
  .option("-n, --namespace <namespace>", "The namespace of objects that name none", (value) =>
    namespaceName.parse(value, undefined),
  )
  .option("--offline", "Do not ask Hetzner, even with HCLOUD_TOKEN set")
  .option("--warnings-as-errors", "Exit with 1 on warnings too");

checkCommand.action((paths: string[], flags: { namespace?: string; offline?: true; warningsAsErrors?: true }) =>
  runInspection(checkCommand, async (output) => {
    const { check, connectCloud, findSources, renderCheck } = await import("../../inspect/index.ts");
    const token = flags.offline ? undefined : process.env.HCLOUD_TOKEN?.trim();
    const cloud = token ? connectCloud(token, endpointFrom(checkCommand, process.env, "HCLOUD_ENDPOINT")) : undefined;
    const sources = await findSources(paths, process.stdin);
    const report = await check(sources, { namespace: flags.namespace ?? "default", cloud, progress: output.progress });
    output.result(report, renderCheck);
    return report.errors > 0 || (flags.warningsAsErrors && report.warnings > 0) ? EXIT.findings : EXIT.ok;
  }),
);
