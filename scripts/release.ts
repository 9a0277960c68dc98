import { dirname } from "node:path";
import { Command } from "commander";
import { stringify } from "yaml";
import { releaseVersion, writeRepository } from "./clusterctl-repository.ts";

const { image, out } = new Command("npm run release --")
  .description("Writes a clusterctl repository, and prints its entry for clusterctl.yaml.")
  .requiredOption("--image <name>", `the manager's image, with its registry (default tag: ${releaseVersion})`)
  .option("--out <folder>", "the repository's root", "out")
  .parse()
  .opts<{ image: string; out: string }>();

try {
  const entry = await writeRepository(image, out);
  console.error(`Wrote ${dirname(entry.url)}`);
  console.error("To make the name hetzner mean caphz, add this to ~/.config/cluster-api/clusterctl.yaml:\n");
  process.stdout.write(stringify({ providers: [entry] }, { lineWidth: 0 }));
} catch (error) {
  console.error(`error: ${error instanceof Error ? error.message : String(error)}`);
  process.exitCode = 1;
}
