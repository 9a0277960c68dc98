import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { run, type RunOptions } from "./process.ts";
import { scratchFolder } from "./scratch.ts";

/** All that it takes to reach an API server as one user. */
export interface Credentials {
  url: string;
  /** PEM. */
  ca: string;
  token: string;
}

export function kubeconfigText({ url, ca, token }: Credentials): string {
  const cluster = { server: url, "certificate-authority-data": Buffer.from(ca).toString("base64") };
  return stringify({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "local", cluster }],
    users: [{ name: "local", user: { token } }],
    contexts: [{ name: "local", context: { cluster: "local", user: "local" } }],
    "current-context": "local",
  });
}

/** Writes a kubeconfig file and returns its path. */
export function writeKubeconfig(credentials: Credentials): string {
  const file = join(scratchFolder("kubeconfig"), "kubeconfig");
  writeFileSync(file, kubeconfigText(credentials), { mode: 0o600 });
  return file;
}

export type Kubectl = (args: readonly string[], options?: RunOptions) => Promise<string>;

/** Runs the real kubectl, which sees neither the user's kubeconfig nor their cache. */
export function kubectlFor(kubeconfig: string): Kubectl {
  const env = { KUBECONFIG: kubeconfig, KUBECACHEDIR: scratchFolder("kubectl"), KUBERC: "off" };
  return (args, options = {}) => run("kubectl", args, { ...options, env: { ...env, ...options.env } });
}
