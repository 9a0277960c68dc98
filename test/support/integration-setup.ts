// Vitest's global setup for the integration project.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { TestProject } from "vitest/node";
import type { Credentials } from "./kubeconfig.ts";
import { type Installation, type ManagementApi, startManagementApi } from "./management-api.ts";
import { freePort } from "./ports.ts";

/** What a test process learns of the shared management API server. */
export type SharedManagementApi = Credentials & Installation & Pick<ManagementApi, "etcd">;

declare module "vitest" {
  interface ProvidedContext {
    /** Answers with a SharedManagementApi. The first request starts it, so that runs without a need for it are quick. */
    managementApiUrl: string;
  }
}

export default async function setup(project: TestProject): Promise<() => Promise<void>> {
  const path = `/${randomUUID()}`;
  let starting: Promise<ManagementApi> | undefined;
  const server = createServer((request, reply) => {
    if (request.url !== path) return void reply.writeHead(404).end();
    (starting ??= startManagementApi()).then(
      ({ url, ca, token, etcd, identity, webhookLogFile }) =>
        reply.end(JSON.stringify({ url, ca, token, etcd, identity, webhookLogFile } satisfies SharedManagementApi)),
      (error: unknown) => reply.writeHead(500).end(String(error)),
    );
  });
  const port = await freePort();
  await once(server.listen(port, "127.0.0.1"), "listening");
  project.provide("managementApiUrl", `http://127.0.0.1:${port}${path}`);
  return async () => {
    server.close().closeAllConnections();
    await (await starting?.catch(() => undefined))?.stop();
  };
}
