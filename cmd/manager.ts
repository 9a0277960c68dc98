import type { Command } from "commander";
import { newCommand } from "./flags.ts";
import { addManagerFlags } from "./manager-flags.ts";

export const managerCommand: Command = newCommand("manager").description(
  "Run the Cluster API provider: its webhooks and controllers",
);
const readOptions = addManagerFlags(managerCommand, process.env);

managerCommand.action(async () => {
  const options = readOptions();
  const [{ runMain }, { startManager }] = await Promise.all([
    import("./process-main.ts"),
    import("./manager-start.ts"),
  ]);
  await runMain(startManager, options);
});
