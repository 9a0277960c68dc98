/** Runs bin/caphz.js, and keeps track of which parts of the bundle have been used. */
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run, type RunningProcess, type RunOptions, startProcess } from "./process.ts";
import { scratchFolder } from "./scratch.ts";

export interface BuiltProgram {
  run(args: readonly string[], options?: RunOptions): Promise<string>;
  start(args: readonly string[], env?: NodeJS.ProcessEnv): RunningProcess;
  /** Those that `--help` lists, sorted. */
  subcommands(): Promise<string[]>;
  /** Those that `run` and `start` have been given, sorted. */
  subcommandsUsed(): string[];
  /** Each `import()` in dist/, such as "caphz.js imports ./simulator-ABC.js". */
  dynamicImports(): string[];
  /** Each import that a process of `run` or `start` has made, in the same form. */
  importsMade(): Set<string>;
}

const program = join(import.meta.dirname, "../../bin/caphz.js");
const dist = join(import.meta.dirname, "../../dist");

// Node loads this before the program. It writes at once, so the record is whole even if the process is killed.
const recorder = `
import { appendFileSync } from "node:fs";
import { registerHooks } from "node:module";
registerHooks({
  resolve(specifier, context, next) {
    const importer = context.parentURL?.split("/").at(-1);
    appendFileSync(new URL("imports", import.meta.url), importer + " imports " + specifier + "\\n");
    return next(specifier, context);
  },
});`;

function dynamicImports(): string[] {
  const files = readdirSync(dist).filter((name) => name.endsWith(".js"));
  const found = files.flatMap((name) => {
    // The bundler may break a line after the bracket.
    const calls = readFileSync(join(dist, name), "utf8").matchAll(/\bimport\(\s*"([^"]+)"/g);
    return Array.from(calls, ([, specifier]) => `${name} imports ${specifier}`);
  });
  return [...new Set(found)];
}

async function subcommands(): Promise<string[]> {
  const [, list = ""] = (await run(process.execPath, [program, "--help"])).split("\nCommands:\n");
  const names = list.match(/(?<=^ {2})[a-z][\w-]*/gm) ?? [];
  return names.filter((name) => name !== "help").toSorted();
}

export function builtProgram(): BuiltProgram {
  const folder = scratchFolder("bundle");
  writeFileSync(join(folder, "recorder.mjs"), recorder);
  writeFileSync(join(folder, "imports"), "");
  const used = new Set<string>();
  const nodeArguments = (args: readonly string[]): string[] => {
    used.add(args[0] ?? "");
    return ["--import", join(folder, "recorder.mjs"), program, ...args];
  };
  return {
    run: (args, options) => run(process.execPath, nodeArguments(args), options),
    start: (args, env) => startProcess(process.execPath, nodeArguments(args), { name: "caphz", env }),
    subcommands,
    subcommandsUsed: () => [...used].toSorted(),
    dynamicImports,
    importsMade: () => new Set(readFileSync(join(folder, "imports"), "utf8").split("\n")),
  };
}
