// Each folder of templates/flavors and templates/classes is a kustomization that becomes one file of a release.
import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { useKubernetes } from "./tools.js";

const root = resolve(import.meta.dirname, "..");
const released = join(root, "templates/released");

export const flavors = readdirSync(join(root, "templates/flavors"));

/** Builds a folder of the checkout. */
export async function kustomize(folder: string): Promise<string> {
  await useKubernetes();
  const args = ["build", join(root, folder)];
  return (await promisify(execFile)("kustomize", args, { maxBuffer: 64 * 1024 * 1024 })).stdout;
}

/** kustomize drops quotes, but a name such as 2024 or "me: laptop" must still be text once clusterctl fills it in. */
function quoteNames(template: string): string {
  return template.replace(/(?<=[:-] )\$\{(\w+_NAME|NAMESPACE)\}$/gm, '"$&"');
}

/** The flavors and classes, by the file names that clusterctl looks for. */
export async function renderTemplates(): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  for (const flavor of flavors) {
    const name = flavor === "default" ? "cluster-template.yaml" : `cluster-template-${flavor}.yaml`;
    files.set(name, quoteNames(await kustomize(`templates/flavors/${flavor}`)));
  }
  for (const name of readdirSync(join(root, "templates/classes"))) {
    files.set(`clusterclass-${name}.yaml`, await kustomize(`templates/classes/${name}`));
  }
  // Applying a changed class rolls its clusters, so a released class is kept as it was rendered.
  for (const name of readdirSync(released)) files.set(name, readFileSync(join(released, name), "utf8"));
  return files;
}
