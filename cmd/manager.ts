import type { Command } from "commander";
import { newCommand } from "./flags.ts";
import { addManagerFlags } from "./manager-flags.ts";

export const managerCommand: Command = newCommand("manager").description(
  "Run the Cluster API provider: its webhooks and controllers",
);
const readOptions = addManagerFlags(managerCommand, process.env);

managerCommand.action(async () => {
  const options = readOptions();
  const { runManager } = await import("./manager-process.ts");
  await runManager(options);
});
