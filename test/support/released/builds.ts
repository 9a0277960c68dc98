// The builds of caphz that the compatibility tests compare: each release, and this checkout.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildComponents } from "../../../scripts/clusterctl-repository.ts";
import { installOnce } from "../../../scripts/install.js";
import { useKubernetes } from "../../../scripts/tools.js";
import { run } from "../process.ts";

export interface Release {
  /** The version of the stored format that it writes. */
  readonly format: number;
  readonly commit: string;
}

/** Every release, oldest first. A new one adds a line, and no line is ever changed or removed. */
export const RELEASES: readonly Release[] = [
  // The first release.
  { format: 1, commit: "44a457024463b77b21f7884a6aed8675cec770cc" },
];

export interface Build {
  /** Holds bin/, dist/ and docs/. */
  readonly folder: string;
  /** What `node` runs. */
  readonly program: string;
  /** The whole installation as YAML: CRDs, webhooks, RBAC and the Deployment. */
  readonly components: string;
}

const checkout = join(import.meta.dirname, "../../..");

function buildIn(folder: string, components: string): Build {
  return { folder, program: join(folder, "bin/caphz.js"), components };
}

/** Vitest's global setup has bundled it. */
export async function currentBuild(): Promise<Build> {
  return buildIn(checkout, await buildComponents());
}

/** Takes the commit from Git's history, and builds it into the tool cache on first use. */
export async function releasedBuild({ commit }: Release): Promise<Build> {
  // Asked even when the cache has the build, so that a shallow clone fails alike on every machine.
  await run("git", ["cat-file", "-e", `${commit}^{commit}`], { cwd: checkout }).catch((cause: unknown) => {
    const fix = "The compatibility tests build it, so they need the whole history: run `git fetch --unshallow`.";
    throw new Error(`This clone lacks the released commit ${commit}. ${fix}`, { cause });
  });
  const short = commit.slice(0, 12);
  const folder = await installOnce(`release-${short}`, `caphz as released at ${short}`, (into) => build(commit, into));
  return buildIn(folder, readFileSync(join(folder, "components.yaml"), "utf8"));
}

async function build(commit: string, folder: string): Promise<void> {
  const archive = join(folder, "source.tar");
  mkdirSync(folder, { recursive: true });
  await run("git", ["archive", `--output=${archive}`, commit], { cwd: checkout });
  await run("tar", ["-xf", archive], { cwd: folder });
  // The release is bundled by its own script, with the libraries of its own lockfile.
  await run("npm", ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"], { cwd: folder });
  await run("npm", ["run", "build"], { cwd: folder });
  await useKubernetes();
  writeFileSync(join(folder, "components.yaml"), await run("kustomize", ["build", join(folder, "config/default")]));
  for (const spent of [archive, join(folder, "node_modules")]) rmSync(spent, { recursive: true });
}
