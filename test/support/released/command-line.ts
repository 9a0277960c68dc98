// What a build offers on the command line, found by running it.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { hetznerEnvironment } from "../manager-process.ts";
import { scratchFolder } from "../scratch.ts";
import type { Build } from "./builds.ts";

/** Node and the libraries read many variables too, which are no part of the promise. */
const OUR_VARIABLES = /^(HCLOUD_|ROBOT_|CAPHZ_|KUBE|POD_|NO_COLOR$)/;

/** Watches one run of a bundle through `probe.ts`. */
export class Probe {
  readonly #file = join(scratchFolder("probe"), "findings");
  /** For the process that is to be watched. */
  readonly env = { NODE_OPTIONS: `--import=${import.meta.resolve("./probe.ts")}`, CAPHZ_PROBE_FILE: this.#file };

  found(kind: "command" | "flag" | "variable"): string[] {
    const lines = readFileSync(this.#file, "utf8").split("\n");
    const found = lines.flatMap((line) => (line.startsWith(`${kind} `) ? line.slice(kind.length + 1) : []));
    return kind === "variable" ? found.filter((name) => OUR_VARIABLES.test(name)) : found;
  }
}

/** Runs caphz to its end. Its exit code tells of findings, so only a run that prints nothing has failed. */
export function runCaphz(
  { program }: Build,
  args: readonly string[],
  { env, input }: { env?: NodeJS.ProcessEnv; input?: string } = {},
): Promise<{ stdout: string; probe: Probe }> {
  const probe = new Probe();
  const settings = { env: { ...process.env, ...hetznerEnvironment(), ...env, ...probe.env }, timeout: 60_000 };
  return new Promise((resolve, reject) => {
    const child = execFile(process.execPath, [program, ...args], settings, (_error, stdout, stderr) =>
      stdout ? resolve({ stdout, probe }) : reject(new Error(`caphz ${args.join(" ")} printed nothing:\n${stderr}`)),
    );
    child.stdin?.on("error", () => undefined).end(input);
  });
}

/** Each field of a JSON value with its type, such as `.clusters[].name: string`. */
export function fieldsOf(value: unknown, path = ""): string[] {
  if (Array.isArray(value)) return [`${path}: list`, ...value.flatMap((item) => fieldsOf(item, `${path}[]`))];
  if (value === null) return [`${path}: null`];
  if (typeof value !== "object") return [`${path}: ${typeof value}`];
  return Object.entries(value).flatMap(([field, inner]) => fieldsOf(inner, `${path}.${field}`));
}
