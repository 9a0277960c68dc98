import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { run } from "../test/support/process.ts";
import { clusterApiRange } from "./tools.js";

const { oldest, newest } = clusterApiRange;

test.for([
  ["", newest],
  ["oldest", oldest],
  ["v1.13.6", "v1.13.6"],
])("CAPHZ_CLUSTER_API=%s picks Cluster API %s", async ([choice, version]) => {
  const args = ["--input-type=module", "-e", 'console.log((await import("./tools.js")).clusterApiVersion)'];

  const printed = await run(process.execPath, args, { cwd: import.meta.dirname, env: { CAPHZ_CLUSTER_API: choice } });

  expect(printed).toBe(`${version}\n`);
});

test("a choice that is no version is refused with the choices", async () => {
  const args = [join(import.meta.dirname, "run.js"), "--cluster-api", "true"];

  await expect(run(process.execPath, args, { env: { CAPHZ_CLUSTER_API: "1.14" } })).rejects.toThrow(
    `CAPHZ_CLUSTER_API is "1.14". Set it to oldest, newest or a version such as ${newest}.`,
  );
});

test("the manual states the versions of Cluster API that the tests use", () => {
  const manual = readFileSync(join(import.meta.dirname, "../docs/installing.md"), "utf8");

  for (const version of [oldest, newest]) expect(manual).toContain(version);
});
