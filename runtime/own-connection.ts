import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { RequestOptions } from "node:https";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { bearer, type Connection, type Credentials } from "./connection.ts";
import {
  contextIn,
  type Fields,
  inlineCredentials,
  type KubeconfigContext,
  KubeconfigError,
  serverOf,
  textOf,
} from "./kubeconfig.ts";
import { errorMessage } from "./logger.ts";

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount";
const rereadMs = 60_000;

/** Finds this process's own API server: the given kubeconfig, `KUBECONFIG`, the Pod's service account, `~/.kube/config`. */
export async function loadConnection(
  kubeconfig?: string,
  env: NodeJS.ProcessEnv = process.env,
  contextName?: string,
): Promise<Connection> {
  const listed = env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const present = listed.filter((file) => existsSync(file));
  const paths = kubeconfig ? [kubeconfig] : present.length > 0 ? present : listed.slice(0, 1);
  if (paths.length > 0) return fromFiles(paths, contextName);
  if (env.KUBERNETES_SERVICE_HOST && !contextName)
    return inCluster(env.KUBERNETES_SERVICE_HOST, env.KUBERNETES_SERVICE_PORT ?? "443");
  const fallback = join(env.HOME ?? homedir(), ".kube", "config");
  if (existsSync(fallback)) return fromFiles([fallback], contextName);
  throw new KubeconfigError("No Kubernetes cluster is configured. Pass --kubeconfig, set KUBECONFIG or run in a Pod.");
}

async function inCluster(host: string, port: string): Promise<Connection> {
  const read = (name: string): Promise<string> => readFile(join(serviceAccountDir, name), "utf8");
  return {
    server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
    namespace: (await read("namespace")).trim(),
    credentials: await rereading(async () => ({
      headers: bearer(await read("token")),
      tls: { ca: await read("ca.crt") },
    })),
  };
}

async function fromFiles(paths: string[], contextName: string | undefined): Promise<Connection> {
  try {
    const files = paths.map(async (path) => ({ source: await readFile(path, "utf8"), directory: dirname(path) }));
    const context = contextIn(await Promise.all(files), contextName);
    const { cluster, user, namespace } = context;
    const unsupported = ["proxy-url", "as", "as-groups", "username"].find((field) => cluster[field] ?? user[field]);
    if (unsupported) throw new KubeconfigError(`The kubeconfig's ${unsupported} is not supported. Remove it.`);
    const server = serverOf(context, ["https", "http"]);
    const needsPlugin = user.exec ?? user["auth-provider"];
    const credentials = await (needsPlugin ? fromPlugin(context) : rereading(() => readCredentials(context)));
    return { server, namespace, credentials };
  } catch (error) {
    throw new KubeconfigError(`Cannot use ${paths.join(delimiter)}: ${errorMessage(error)}`);
  }
}

async function readCredentials(context: KubeconfigContext): Promise<Credentials> {
  const { cluster, user } = context;
  const read = async (fields: Fields, name: string): Promise<string | undefined> => {
    const file = textOf(fields, name);
    return file && readFile(file, "utf8");
  };
  const { headers, tls } = inlineCredentials(context);
  return {
    headers: { ...headers, ...bearer(await read(user, "tokenFile")) },
    tls: {
      ...tls,
      ca: tls.ca ?? (await read(cluster, "certificate-authority")),
      cert: tls.cert ?? (await read(user, "client-certificate")),
      key: tls.key ?? (await read(user, "client-key")),
      rejectUnauthorized: cluster["insecure-skip-tls-verify"] !== true,
    },
  };
}

/** client-node costs 30 MiB, so only a kubeconfig with a credential plugin loads it. */
async function fromPlugin({ cluster, user }: KubeconfigContext): Promise<Connection["credentials"]> {
  const { KubeConfig } = await import("@kubernetes/client-node");
  const config = new KubeConfig();
  const name = "chosen";
  const contexts = [{ name, context: { cluster: name, user: name } }];
  const chosen = { "current-context": name, contexts, clusters: [{ name, cluster }], users: [{ name, user }] };
  config.loadFromString(JSON.stringify({ apiVersion: "v1", kind: "Config", ...chosen }));
  return async () => {
    const options: RequestOptions = {};
    await config.applyToHTTPSOptions(options);
    const { headers, ca, cert, key, servername, rejectUnauthorized } = options;
    return {
      headers: (headers ?? {}) as Record<string, string>,
      tls: { ca, cert, key, servername, rejectUnauthorized },
    };
  };
}

/** Reads again each minute, and keeps the last good value while a file is being swapped. */
async function rereading(read: () => Promise<Credentials>): Promise<Connection["credentials"]> {
  let current = await read();
  let readAt = Date.now();
  return async () => {
    if (Math.abs(Date.now() - readAt) >= rereadMs) {
      readAt = Date.now();
      current = await read().catch(() => current);
    }
    return current;
  };
}
