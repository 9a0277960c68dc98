import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { errorMessage, type Logger } from "./logger.ts";

export interface ListenAddress {
  /** All interfaces when absent. */
  host?: string;
  port: number;
}

export interface Reply {
  status: number;
  body: string | Readable;
  contentType?: string;
}

export type Handler = (url: URL, request: IncomingMessage) => Reply | Promise<Reply>;

export interface RunningServer {
  port: number;
  close(): Promise<void>;
}

export interface ServeOptions {
  /** What it serves, for logs and errors. */
  name: string;
  address: ListenAddress;
  handler: Handler;
  logger: Logger;
  tls?: { cert: string; key: string };
}

export const notFound: Reply = { status: 404, body: "not found\n" };

/** A small read-only server, for probes, metrics and profiles. */
export async function serve(options: ServeOptions): Promise<RunningServer> {
  const { name, address, logger, tls } = options;
  const server = tls ? createSecureServer(tls) : createServer();
  server.on("request", (request: IncomingMessage, response: ServerResponse) => {
    respond(options, request, response).catch((error: unknown) => logger.debug({ err: error }, "Reply cut short"));
  });
  await new Promise<void>((resolve, reject) => {
    server.on("error", (error) => reject(new Error(`Cannot serve ${name}: ${errorMessage(error)}`)));
    server.listen(address, resolve);
  });
  const { port } = server.address() as AddressInfo;
  logger.info({ host: address.host, port }, `Serving ${name}`);
  return {
    port,
    close() {
      server.close();
      server.closeAllConnections();
      return Promise.resolve();
    },
  };
}

async function respond(options: ServeOptions, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { status, body, contentType = "text/plain; charset=utf-8" } = await replyTo(options, request);
  response.writeHead(status, { "content-type": contentType, "x-content-type-options": "nosniff" });
  if (body instanceof Readable) await pipeline(body, response);
  else response.end(body);
}

async function replyTo({ name, handler, logger }: ServeOptions, request: IncomingMessage): Promise<Reply> {
  if (request.method !== "GET" && request.method !== "HEAD") return { status: 405, body: "method not allowed\n" };
  const url = URL.parse(request.url ?? "", "http://localhost");
  try {
    return url ? await handler(url, request) : notFound;
  } catch (error) {
    logger.error({ err: error }, `Cannot answer a request for ${name}`);
    return { status: 500, body: "internal error\n" };
  }
}
