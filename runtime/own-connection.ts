import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { RequestOptions } from "node:https";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { bearer, type Connection, type Credentials } from "./connection.ts";
import {
  currentContext,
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
export async function loadConnection(kubeconfig?: string, env: NodeJS.ProcessEnv = process.env): Promise<Connection> {
  const listed = env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const path = kubeconfig || (listed.find((file) => existsSync(file)) ?? listed[0]);
  if (path) return fromFile(path);
  if (env.KUBERNETES_SERVICE_HOST) return inCluster(env.KUBERNETES_SERVICE_HOST, env.KUBERNETES_SERVICE_PORT ?? "443");
  const fallback = join(env.HOME ?? homedir(), ".kube", "config");
  if (existsSync(fallback)) return fromFile(fallback);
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

async function fromFile(path: string): Promise<Connection> {
  try {
    const context = currentContext(await readFile(path, "utf8"));
    const { cluster, user, namespace } = context;
    const unsupported = ["proxy-url", "as", "as-groups", "username"].find((field) => cluster[field] ?? user[field]);
    if (unsupported) throw new KubeconfigError(`The kubeconfig's ${unsupported} is not supported. Remove it.`);
    const server = serverOf(context, ["https", "http"]);
    const needsPlugin = user.exec ?? user["auth-provider"];
    const credentials = await (needsPlugin
      ? fromPlugin(path)
      : rereading(() => readCredentials(context, dirname(path))));
    return { server, namespace, credentials };
  } catch (error) {
    throw new KubeconfigError(`Cannot use ${path}: ${errorMessage(error)}`);
  }
}

async function readCredentials(context: KubeconfigContext, directory: string): Promise<Credentials> {
  const { cluster, user } = context;
  const read = async (fields: Fields, name: string): Promise<string | undefined> => {
    const file = textOf(fields, name);
    return file && readFile(resolve(directory, file), "utf8");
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
async function fromPlugin(path: string): Promise<Connection["credentials"]> {
  const { KubeConfig } = await import("@kubernetes/client-node");
  const config = new KubeConfig();
  config.loadFromFile(path);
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
