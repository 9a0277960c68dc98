import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { type Agent, createServer as createSecureServer, request as send } from "node:https";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { KubeObject } from "../../runtime/index.ts";
import type { KeyPair } from "../support/certificates.ts";
import type { ElasticClock } from "./elastic-clock.ts";

/** On each Node: the namespace of its seed. */
export const SEED_LABEL = "test.example/seed";

/** `hold` keeps back a watch's events, `refuse` cuts a request off before its effect, and `drop` a write after it. */
export interface Interference {
  how: "hold" | "refuse" | "drop";
  /** Such as `machines`. Without it, every kind. */
  plural?: string;
}

export interface KubeEvent extends KubeObject {
  involvedObject: { name: string };
  type: string;
  reason: string;
  message: string;
  firstTimestamp: string;
}

export interface ProxyOptions {
  upstream: { url: string; agent: Agent };
  clock: ElasticClock;
  namespace: string;
  /** Events end here, which spares the API server a good part of its work. */
  events: KubeEvent[];
  /** Without it, the proxy speaks plain HTTP. */
  certificate?: KeyPair;
}

const EXPIRED = { type: "ERROR", object: { kind: "Status", status: "Failure", reason: "Expired", code: 410 } };

/**
 * Stands between a manager and the API server, and shows it only its own seed's objects. It reads requests, so one
 * cache can lag while the others keep up.
 */
export class ApiProxy {
  readonly #options: ProxyOptions;
  readonly #server: Server;
  readonly #active = new Set<Interference>();
  readonly #watches = new Set<() => void>();
  readonly #unanswered = new Set<Promise<unknown>>();
  #compactedRevision = 0;

  constructor(options: ProxyOptions) {
    const settings = { keepAliveTimeout: 0, ...options.certificate };
    const handle = this.#handle.bind(this);
    this.#options = options;
    this.#server = options.certificate ? createSecureServer(settings, handle) : createServer(settings, handle);
  }

  /** Resolves to its address. */
  async listen(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    const { port } = this.#server.address() as AddressInfo;
    const url = `${this.#options.certificate ? "https" : "http"}://127.0.0.1:${port}`;
    this.#options.clock.slowForRequestsTo(url);
    return url;
  }

  /** Lasts until the returned function is called. */
  interfere(interference: Interference): () => void {
    this.#active.add(interference);
    this.#watches.forEach((adjust) => adjust());
    return () => {
      this.#active.delete(interference);
      this.#watches.forEach((adjust) => adjust());
    };
  }

  /** Is down during a restore. Afterwards no watch resumes from before the revision that `restore` resolves to. */
  async duringRestore(restore: () => Promise<number>): Promise<number> {
    const end = this.interfere({ how: "refuse" });
    await Promise.all(this.#unanswered);
    this.#compactedRevision = await restore();
    end();
    return this.#compactedRevision;
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }

  #meets(how: Interference["how"], { url = "" }: IncomingMessage): boolean {
    return this.#active.values().some((it) => it.how === how && new RegExp(`/${it.plural ?? ".*"}([/?]|$)`).test(url));
  }

  #handle(request: IncomingMessage, response: ServerResponse): void {
    const url = new URL(request.url ?? "", this.#options.upstream.url);
    const isExpired = Number(url.searchParams.get("resourceVersion") ?? Infinity) < this.#compactedRevision;
    if (this.#meets("refuse", request)) response.destroy();
    else if (/\/events(\/|$)/.test(url.pathname)) this.#record(request, response).catch(() => response.destroy());
    else if (isExpired) response.end(`${JSON.stringify(EXPIRED)}\n`);
    else this.#forward(narrow(url, this.#options.namespace), request, response);
  }

  async #record(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await json(request);
    if (request.method === "POST") this.#options.events.push(body as KubeEvent);
    response.end(JSON.stringify({ metadata: {} }));
  }

  #forward(url: URL, request: IncomingMessage, response: ServerResponse): void {
    const { upstream } = this.#options;
    const { method, headers } = request;
    const onward = send(url, { method, headers, agent: upstream.agent }, (reply) => {
      reply.on("error", () => response.destroy());
      if (method !== "GET" && this.#meets("drop", request)) return void response.destroy();
      response.writeHead(reply.statusCode ?? 502, reply.headers);
      if (url.searchParams.has("watch")) this.#relayWatch(request, reply, response);
      else reply.pipe(response);
    });
    const answered = new Promise((resolve) => onward.on("response", resolve).on("close", resolve));
    this.#unanswered.add(answered);
    void answered.then(() => this.#unanswered.delete(answered));
    onward.on("error", () => response.destroy());
    response.on("close", () => !response.writableFinished && onward.destroy());
    request.pipe(onward);
  }

  #relayWatch(request: IncomingMessage, reply: IncomingMessage, response: ServerResponse): void {
    const adjust = (): void => {
      if (this.#meets("refuse", request)) response.destroy();
      else if (this.#meets("hold", request)) reply.pause();
      else reply.resume();
    };
    response.on("close", () => this.#watches.delete(adjust)).flushHeaders();
    reply.on("data", (chunk: Buffer) => response.write(chunk)).on("end", () => response.end());
    this.#watches.add(adjust);
    adjust();
  }
}

/** Limits a list or a watch of the whole API server to one seed. */
function narrow(url: URL, namespace: string): URL {
  const [, plural] = /^\/api\/v1\/(\w+)$/.exec(url.pathname) ?? [];
  if (plural === "nodes") url.searchParams.set("labelSelector", `${SEED_LABEL}=${namespace}`);
  else if (plural === "namespaces") url.searchParams.set("fieldSelector", `metadata.name=${namespace}`);
  else if (plural) url.pathname = `/api/v1/namespaces/${namespace}/${plural}`;
  return url;
}
