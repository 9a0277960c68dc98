import type { Command } from "commander";
import { addCloudControllerFlags } from "./cloud-controller-options.ts";
import { newCommand } from "./flags.ts";

export const cloudControllerCommand: Command = newCommand("cloud-controller-manager").description(
  "Run the cloud controllers inside a cluster, in place of Hetzner's own",
);
const readOptions = addCloudControllerFlags(cloudControllerCommand, process.env);

cloudControllerCommand.action(async () => {
  const options = readOptions();
  const [{ runMain }, { startCloudController }] = await Promise.all([
    import("./process-main.ts"),
    import("./cloud-controller-start.ts"),
  ]);
  await runMain(startCloudController, options);
});
