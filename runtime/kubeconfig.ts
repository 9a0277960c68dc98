import { resolve } from "node:path";
import { parse } from "yaml";
import { bearer, type Connection, type Credentials } from "./connection.ts";

/** Its message names fields and never their values, so it can go in a condition. */
export class KubeconfigError extends Error {
  override readonly name = "KubeconfigError";
}

export type Fields = Record<string, unknown>;

export interface KubeconfigContext {
  cluster: Fields;
  user: Fields;
  namespace?: string;
}

const untrustedFields = {
  cluster: ["server", "tls-server-name", "certificate-authority-data"],
  user: ["token", "client-certificate-data", "client-key-data"],
};

/** Reads a kubeconfig that someone else wrote. One that names a command, a file or a proxy is refused. */
export function parseUntrustedKubeconfig(source: string): Connection {
  const context = currentContext(source);
  for (const part of ["cluster", "user"] as const) {
    const allowed = untrustedFields[part];
    const refused = Object.keys(context[part]).find((field) => !allowed.includes(field));
    if (refused === undefined) continue;
    const field = JSON.stringify(refused.slice(0, 40));
    throw new KubeconfigError(
      `The kubeconfig's ${part} sets ${field}. Remove it: only ${allowed.join(", ")} are allowed.`,
    );
  }
  const credentials = inlineCredentials(context);
  return { server: serverOf(context, ["https"]), credentials: () => Promise.resolve(credentials) };
}

export function currentContext(source: string): KubeconfigContext {
  return contextIn([{ source }]);
}

/** Merges files as kubectl does: the first one that defines a name, or the current context, wins. */
export function contextIn(
  files: readonly { source: string; directory?: string }[],
  wanted?: string,
): KubeconfigContext {
  const configs = files.map(({ source, directory }) => ({ config: fieldsOf(parseYaml(source)), directory }));
  const named = (kind: string, name: string | undefined): Fields => {
    const entries = configs.flatMap(({ config, directory }) => {
      const list = config[`${kind}s`];
      return Array.isArray(list) ? list.map((item) => ({ fields: fieldsOf(item), directory })) : [];
    });
    const entry = name ? entries.find((each) => each.fields.name === name) : entries.length === 1 && entries[0];
    const subject = wanted ? `--context ${JSON.stringify(wanted)}` : "its current-context";
    if (!entry) throw new KubeconfigError(`The kubeconfig has no ${kind} for ${subject}.`);
    return withAbsolutePaths(fieldsOf(entry.fields[kind]), entry.directory);
  };
  const current = configs.map(({ config }) => textOf(config, "current-context")).find(Boolean);
  const context = named("context", wanted ?? current);
  const userName = textOf(context, "user");
  return {
    cluster: named("cluster", textOf(context, "cluster")),
    user: userName ? named("user", userName) : {},
    namespace: textOf(context, "namespace"),
  };
}

function withAbsolutePaths(fields: Fields, directory: string | undefined): Fields {
  if (directory === undefined) return fields;
  const paths = ["certificate-authority", "client-certificate", "client-key", "tokenFile"].flatMap((name) => {
    const file = textOf(fields, name);
    return file ? [[name, resolve(directory, file)]] : [];
  });
  return { ...fields, ...Object.fromEntries(paths) };
}

export function serverOf({ cluster }: KubeconfigContext, schemes: string[]): string {
  const url = URL.parse(textOf(cluster, "server") ?? "");
  if (!url || !schemes.includes(url.protocol.slice(0, -1)) || url.username || url.password) {
    throw new KubeconfigError(`The kubeconfig's server must be an ${schemes.join(" or ")} URL without a user name.`);
  }
  return url.href;
}

export function inlineCredentials({ cluster, user }: KubeconfigContext): Credentials {
  const decoded = (fields: Fields, name: string): string | undefined =>
    Buffer.from(textOf(fields, name) ?? "", "base64").toString() || undefined;
  return {
    headers: bearer(textOf(user, "token")),
    tls: {
      ca: decoded(cluster, "certificate-authority-data"),
      cert: decoded(user, "client-certificate-data"),
      key: decoded(user, "client-key-data"),
      servername: textOf(cluster, "tls-server-name"),
    },
  };
}

export function textOf(fields: Fields, name: string): string | undefined {
  const value = fields[name] ?? "";
  if (typeof value !== "string") throw new KubeconfigError(`The kubeconfig's ${name} must be a string.`);
  return value || undefined;
}

function fieldsOf(value: unknown): Fields {
  return typeof value === "object" && value !== null ? (value as Fields) : {};
}

function parseYaml(source: string): unknown {
  try {
    // The check for repeated keys takes quadratic time.
    return parse(source, { logLevel: "error", uniqueKeys: false });
  } catch {
    // The parser's message quotes the line, which may hold a key.
    throw new KubeconfigError("The kubeconfig is not valid YAML.");
  }
}
