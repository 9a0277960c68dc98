import { cloudControllerCommand } from "./cloud-controller.ts";
import { newCommand } from "./flags.ts";
import { managerCommand } from "./manager.ts";
import { simulatorCommand } from "./simulator.ts";
import { version } from "./version.ts";

// A subcommand's file holds only its flags, and imports the rest when it runs.
await newCommand("caphz")
  .description("Cluster API infrastructure provider for Hetzner")
  .version(version)
  .enablePositionalOptions()
  .addCommand(managerCommand)
  .addCommand(cloudControllerCommand)
  .addCommand(simulatorCommand)
  .parseAsync();
