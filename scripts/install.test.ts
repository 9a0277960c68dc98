import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { run, startProcess } from "../test/support/process.ts";
import { scratchFolder } from "../test/support/scratch.ts";

/** Installs a tool that is one file, `name`, and notes the attempt in `attempts`. */
function installer(name, delayMs) {
  const script = `
    import fs from "node:fs";
    const { cachePath, installOnce } = await import(${JSON.stringify(new URL("install.js", import.meta.url))});
    await installOnce("tool", "a tool", async (folder) => {
      fs.mkdirSync(folder);
      fs.appendFileSync(cachePath("attempts"), "x");
      fs.writeFileSync(folder + "/${name}", "");
      await new Promise((resolve) => setTimeout(resolve, ${delayMs}));
    });`;
  return ["--input-type=module", "-e", script];
}

test("calls at the same time install once", async () => {
  const env = { XDG_CACHE_HOME: scratchFolder("cache") };

  await Promise.all([1, 2, 3].map(() => run(process.execPath, installer("program", 500), { env })));

  expect(readFileSync(join(env.XDG_CACHE_HOME, "caphz/attempts"), "utf8")).toBe("x");
});

test("an install that was killed is done again from the start", async () => {
  const env = { XDG_CACHE_HOME: scratchFolder("cache") };
  const folder = join(env.XDG_CACHE_HOME, "caphz/tool");
  const killed = startProcess(process.execPath, installer("half", 60_000), { env });
  await killed.waitUntil(() => existsSync(join(folder, "half")));
  await killed.stop("SIGKILL");

  await run(process.execPath, installer("whole", 0), { env });

  expect(readdirSync(folder).sort()).toEqual([".complete", "whole"]);
});

test("without micromamba, the wrapper says what is missing", async () => {
  const env = { XDG_CACHE_HOME: scratchFolder("cache"), PATH: scratchFolder("empty") };

  await expect(run(process.execPath, [join(import.meta.dirname, "run.js"), "true"], { env })).rejects.toThrow(
    "Missing: Node 22.19 or newer. Put that on PATH, or install micromamba",
  );
});
