import { cpSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { run } from "../test/support/process.ts";
import { scratchFolder } from "../test/support/scratch.ts";

const root = join(import.meta.dirname, "..");
const config = `
import { summaryReporter } from "./scripts/test-summary.ts";
export default { cacheDir: "cache", test: { reporters: [summaryReporter()] } };`;
const tests = `
import { test } from "vitest";
import { validateTraffic } from "./test/support/openapi.ts";
test.for([1, 2])("has its traffic checked", () => void validateTraffic({ onExchange() {} }));`;

/** What vitest prints for two tests that check their traffic, in a checkout inside `parent`. */
function runIn(parent) {
  const cwd = join(parent, "checkout");
  for (const file of ["scripts/test-summary.ts", "test/support/openapi.ts", "test/support/skipped-check.ts"]) {
    cpSync(join(root, file), join(cwd, file));
  }
  symlinkSync(join(root, "node_modules"), join(cwd, "node_modules"));
  writeFileSync(join(cwd, "vitest.config.mjs"), config);
  writeFileSync(join(cwd, "traffic.test.ts"), tests);
  return run(process.execPath, ["node_modules/vitest/vitest.mjs", "run"], { cwd });
}

test("without Hetzner's API description, the summary names the check of traffic as skipped", async () => {
  expect(await runIn(scratchFolder("alone"))).toMatch(
    /^Skipped: the check of .*traffic.*cloud\.openapi\.json is absent\n2 passed, 0 failed, 1 skipped\n$/,
  );
});

test("with the description, nothing is skipped", async () => {
  const parent = scratchFolder("beside");
  mkdirSync(join(parent, "shared/hetzner"), { recursive: true });
  writeFileSync(join(parent, "shared/hetzner/cloud.openapi.json"), '{ "paths": {} }');

  expect(await runIn(parent)).toBe("2 passed, 0 failed, 0 skipped\n");
});
