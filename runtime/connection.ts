import type { RequestOptions } from "node:https";

export interface Credentials {
  headers: Record<string, string>;
  tls: Pick<RequestOptions, "ca" | "cert" | "key" | "servername" | "rejectUnauthorized">;
}

/** How to reach one API server. */
export interface Connection {
  server: string;
  /** The namespace of the Pod, or of the kubeconfig's context. */
  namespace?: string;
  /** Asked for each request, because tokens rotate. */
  credentials(): Promise<Credentials>;
}

export function bearer(token: string | undefined): Record<string, string> {
  return token ? { authorization: `Bearer ${token.trim()}` } : {};
}
