import type { Server } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import Fastify, { type FastifyError, type FastifyInstance } from "fastify";
import { KINDS } from "../api/families.ts";
import type { JsonObject } from "../api/json.ts";
import { VERSIONS } from "../api/names.ts";
import { reviewMutation, reviewValidation } from "./admission.ts";
import { type KeyPair, readKeyPair } from "./certificate.ts";
import { reviewConversion } from "./conversion.ts";
import { admissionPath, CONVERSION_PATH } from "./paths.ts";

/** A pino logger fits. */
export type WebhookLogger = Record<"info" | "warn" | "error", (fields: object, message: string) => void>;

export interface WebhookServerOptions {
  /** Every interface when absent or empty. */
  host?: string;
  /** 0 picks a free port. */
  port: number;
  certDir: string;
  certName?: string;
  keyName?: string;
  logger: WebhookLogger;
  /** Called as a request to a webhook path starts. What it returns is called once, as the request ends. */
  observeRequest?: (path: string) => (statusCode: number) => void;
  /** Called after each read of the certificate files. */
  observeCertificateRead?: (succeeded: boolean) => void;
  certPollIntervalMs?: number;
}

export interface WebhookServer {
  port: number;
  isListening(): boolean;
  /** Lets running requests finish. */
  close(): Promise<void>;
}

/** Twice the API server's limit for an object, for the old and the new one, plus the envelope. */
export const ADMISSION_BODY_LIMIT = 7 * 2 ** 20;
/** A conversion request holds a whole list. */
export const CONVERSION_BODY_LIMIT = 64 * 2 ** 20;
/** The API server waits no longer than this for any webhook. */
const REQUEST_TIMEOUT_MS = 30_000;
const CLOSE_GRACE_MS = 2_000;
const CLIENT_CLOSED_REQUEST = 499;

export async function startWebhookServer(options: WebhookServerOptions): Promise<WebhookServer> {
  const first = await loadKeyPair(options);
  const app = Fastify({
    https: { ...first, minVersion: "TLSv1.2" },
    requestTimeout: REQUEST_TIMEOUT_MS,
    // The API server pools connections, and does not retry a POST on one that we closed first.
    keepAliveTimeout: 120_000,
  });
  addRoutes(app, options);
  await listen(app, options);
  const stopReloading = reloadCertificate(app.server, first, options);
  return {
    port: (app.server.address() as AddressInfo).port,
    isListening: () => app.server.listening,
    async close() {
      stopReloading();
      const deadline = setTimeout(() => app.server.closeAllConnections(), CLOSE_GRACE_MS);
      await app.close().finally(() => clearTimeout(deadline));
    },
  };
}

async function listen(app: FastifyInstance<Server>, { host, port }: WebhookServerOptions): Promise<void> {
  try {
    await app.listen({ host: host || "::", port });
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (host || (code !== "EAFNOSUPPORT" && code !== "EADDRNOTAVAIL")) throw error;
    // The machine has no IPv6.
    await app.listen({ host: "0.0.0.0", port });
  }
}

function addRoutes(app: FastifyInstance<Server>, { logger, observeRequest }: WebhookServerOptions): void {
  const route = (path: string, bodyLimit: number, review: (body: unknown) => JsonObject): void => {
    app.post(path, { bodyLimit }, (request) => review(request.body));
  };
  app.addHook("onRequest", (request, { raw }, done) => {
    // Unknown paths are not observed: they would be metric labels of a stranger's choosing.
    const finish = request.routeOptions.url && observeRequest?.(request.routeOptions.url);
    if (finish) raw.once("close", () => finish(raw.writableEnded ? raw.statusCode : CLIENT_CLOSED_REQUEST));
    done();
  });
  app.setErrorHandler((error: FastifyError, request, reply) => {
    const statusCode = error.statusCode ?? 500;
    const path = request.routeOptions.url;
    if (statusCode >= 500) logger.error({ path, err: error }, "Webhook request failed");
    else logger.warn({ path, statusCode, code: error.code }, "Refused a malformed webhook request");
    return reply.code(statusCode).send({ message: error.message });
  });

  route(CONVERSION_PATH, CONVERSION_BODY_LIMIT, reviewConversion);
  for (const { kind } of KINDS) {
    for (const version of VERSIONS) {
      route(admissionPath("mutate", version, kind), ADMISSION_BODY_LIMIT, reviewMutation);
      route(admissionPath("validate", version, kind), ADMISSION_BODY_LIMIT, reviewValidation);
    }
  }
}

async function loadKeyPair(options: WebhookServerOptions): Promise<KeyPair> {
  const { certDir, certName = "tls.crt", keyName = "tls.key", observeCertificateRead } = options;
  try {
    const pair = await readKeyPair(join(certDir, certName), join(certDir, keyName));
    observeCertificateRead?.(true);
    return pair;
  } catch (error) {
    observeCertificateRead?.(false);
    throw error;
  }
}

/** Polls, because the kubelet renews a Secret by swapping a symlink, after which a file watch is dead. */
function reloadCertificate(server: Server, first: KeyPair, options: WebhookServerOptions): () => void {
  let current = first;
  const reload = async (): Promise<void> => {
    const pair = await loadKeyPair(options);
    if (pair.cert === current.cert && pair.key === current.key) return;
    server.setSecureContext({ ...pair, minVersion: "TLSv1.2" });
    current = pair;
    options.logger.info({ certDir: options.certDir }, "Loaded a new webhook certificate");
  };
  const timer = setInterval(() => {
    reload().catch((err: unknown) => options.logger.warn({ err }, "Keeping the current webhook certificate"));
  }, options.certPollIntervalMs ?? 10_000);
  return () => clearInterval(timer);
}
