import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { run } from "../test/support/process.ts";
import { scratchFolder } from "../test/support/scratch.ts";

test("generate --check fails for a file that is stale, and only for that one", async () => {
  const root = scratchFolder("generate");
  const generate = (...flags) =>
    run(process.execPath, [join(import.meta.dirname, "generate.ts"), "--root", root, ...flags]);
  await generate();
  appendFileSync(join(root, "config/crd/bases/hetznerclusters.yaml"), "# edited\n");

  await expect(generate("--check")).rejects.toThrow(
    /:\nconfig\/crd\/bases\/hetznerclusters.yaml is stale. Run: npm run generate\n$/,
  );
});
