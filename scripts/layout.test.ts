import { appendFileSync, cpSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { run } from "../test/support/process.ts";
import { scratchFolder } from "../test/support/scratch.ts";

const REFUSED = [
  ["lib/a.ts", "../api/json.ts"],
  ["simulator/routes/a.ts", "../../lib/clock.ts"],
  ["hetzner/a.ts", "../runtime/index.ts"],
  ["runtime/a.ts", "../hetzner/client.ts"],
  ["cloud-controller/service/a.ts", "../../controllers/shared/objects/index.ts"],
  ["controllers/machine/a.ts", "../new-kind/index.ts"],
  ["controllers/new-kind/a.ts", "../../controllers/machine/apply.ts"],
  ["controllers/machine/a.ts", "../shared/server/create.ts"],
  ["controllers/machine/a.ts", "../../simulator/index.ts"],
  ["controllers/shared/server/a.ts", "../../machine/scope.ts"],
  ["controllers/shared/framework/a.ts", "../server/index.ts"],
  ["inspect/explain/a.ts", "../../controllers/machine/apply.ts"],
  ["inspect/explain/a.ts", "../../controllers/shared/server/create.ts"],
  ["cmd/manager/a.ts", "../../test/support/clock.ts"],
];
const ALLOWED = [
  ["controllers/index.ts", "./machine/index.ts"],
  ["controllers/new-kind/a.ts", "../shared/server/index.ts"],
  ["controllers/shared/server/a.ts", "../framework/index.ts"],
  ["inspect/explain/a.ts", "../../controllers/shared/server/index.ts"],
];

let report;

// One run serves all cases: each is a line of a file, in a tree that has the project's rules and two kinds.
beforeAll(async () => {
  const [root, tree] = [join(import.meta.dirname, ".."), scratchFolder("layout")];
  cpSync(join(root, "oxlint.config.ts"), join(tree, "oxlint.config.ts"));
  symlinkSync(join(root, "node_modules"), join(tree, "node_modules"));
  for (const [file, imported] of [...REFUSED, ...ALLOWED]) {
    mkdirSync(join(tree, dirname(file)), { recursive: true });
    appendFileSync(join(tree, file), `export * from "${imported}";\n`);
  }
  const args = ["--format=unix", "--ignore-pattern=node_modules"];
  report = await run(join(root, "node_modules/.bin/oxlint"), args, { cwd: tree }).catch(({ message }) => message);
}, 60_000);

const isRefused = ([file, imported]) =>
  report.split("\n").some((line) => line.startsWith(`${file}:`) && line.includes(`'${imported}'`));

test.for(REFUSED)("the linter refuses that %s imports %s", (each) => {
  expect(isRefused(each), report).toBe(true);
});

test.for(ALLOWED)("the linter lets %s import %s", (each) => {
  expect(isRefused(each), report).toBe(false);
});
