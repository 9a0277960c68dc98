import { type Agent, type ClientRequest, request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { TLSSocket } from "node:tls";
import { agentFor } from "../lib/http-agent.ts";
import type { Connection, Credentials } from "./connection.ts";
import { KubeError, statusError } from "./kube-error.ts";
import { errorMessage } from "./logger.ts";
import { Counter, perRegistry, type Registry } from "./metrics.ts";

export const DEFAULT_MAX_RESPONSE_BYTES = 64 * 2 ** 20;

export interface TransportOptions {
  connection: Connection;
  registry?: Registry;
  /** The `host` label of the request metric. Set one value for all workload clusters, which come and go. */
  metricsHost?: string;
  userAgent?: string;
  /** Real time allowed for one request and its reply. Default 30 s. */
  deadlineMs?: number;
  /** The largest reply, or watch event. Default 64 MiB. */
  maxResponseBytes?: number;
  /** Asked just before the first byte of each write is sent. */
  mayWrite?: () => boolean;
}

export interface KubeRequest {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, string | undefined>;
  body?: unknown;
  contentType?: string;
  accept?: string;
  signal?: AbortSignal;
  deadlineMs?: number;
}

type Consumer<T> = (response: IncomingMessage, extendDeadline: (ms: number) => void) => Promise<T>;

/** As in client-go. */
const MOST_RETRIES = 10;

const requestsMetric = perRegistry(
  (registers) =>
    new Counter({
      name: "rest_client_requests_total",
      help: "Requests to Kubernetes API servers.",
      labelNames: ["code", "method", "host"],
      registers,
    }),
);

/** HTTP to one API server: kept-alive connections, deadlines, size limits and the write fence. */
export class KubeTransport {
  readonly #options: TransportOptions;
  readonly #server: URL;
  readonly #agent: Agent;
  readonly #maxBytes: number;
  #closed = false;

  constructor(options: TransportOptions) {
    this.#options = options;
    this.#server = new URL(options.connection.server);
    this.#maxBytes = options.maxResponseBytes ?? DEFAULT_MAX_RESPONSE_BYTES;
    // Idle sockets go before the API server, or a load balancer in front of it, would drop them.
    this.#agent = agentFor(this.#server, {
      keepAlive: true,
      keepAliveMsecs: 15_000,
      maxFreeSockets: 32,
      timeout: 25_000,
    });
  }

  json(request: KubeRequest): Promise<unknown> {
    return this.#exchange(request, async (response) => {
      const body = parseJson(await this.#readAll(response));
      if (body === undefined) throw new KubeError(0, "Malformed", `${describe(request)}: the reply is not JSON`);
      return body;
    });
  }

  /** Passes on each line of a streamed reply, until the server ends it or stays silent for the idle deadline. */
  stream(
    request: KubeRequest,
    { idleDeadlineMs, onOpen }: { idleDeadlineMs: number; onOpen?: () => void },
    onLine: (value: unknown) => void,
  ): Promise<void> {
    return this.#exchange(request, async (response, extendDeadline) => {
      let pending: Buffer[] = [];
      let pendingBytes = 0;
      onOpen?.();
      extendDeadline(idleDeadlineMs);
      for await (let chunk of response as AsyncIterable<Buffer>) {
        extendDeadline(idleDeadlineMs);
        for (let end = chunk.indexOf("\n"); end >= 0; end = chunk.indexOf("\n")) {
          this.#checkSize(pendingBytes + end);
          onLine(parseJson(Buffer.concat([...pending, chunk.subarray(0, end)])));
          [pending, pendingBytes, chunk] = [[], 0, chunk.subarray(end + 1)];
        }
        if (chunk.length > 0) pending.push(chunk);
        this.#checkSize((pendingBytes += chunk.length));
      }
    });
  }

  /** Cuts every connection, and refuses further requests. */
  close(): void {
    this.#closed = true;
    this.#agent.destroy();
  }

  async #exchange<T>(request: KubeRequest, consume: Consumer<T>): Promise<T> {
    request.signal?.throwIfAborted();
    const ended = new AbortController();
    const cancel = (): void => ended.abort(request.signal?.reason);
    let timer: NodeJS.Timeout | undefined;
    const extendDeadline = (ms: number): void => {
      clearTimeout(timer);
      timer = setTimeout(() => ended.abort(this.#timedOut(request, ms)), ms);
    };
    const deadlineMs = request.deadlineMs ?? this.#options.deadlineMs ?? 30_000;
    extendDeadline(deadlineMs);
    request.signal?.addEventListener("abort", cancel);
    try {
      const response = await this.#sendPatiently(request, ended.signal, deadlineMs);
      const status = response.statusCode ?? 0;
      if (status >= 300) throw statusError(describe(request), status, parseJson(await this.#readAll(response)));
      return await consume(response, extendDeadline);
    } catch (error) {
      ended.signal.throwIfAborted();
      if (error instanceof KubeError) throw error;
      throw new KubeError(0, "ConnectionFailed", `${describe(request)}: ${errorMessage(error)}`);
    } finally {
      clearTimeout(timer);
      request.signal?.removeEventListener("abort", cancel);
    }
  }

  /** Waits out a 429 that says for how long, if the deadline allows. A request that got a 429 has had no effect. */
  async #sendPatiently(request: KubeRequest, signal: AbortSignal, deadlineMs: number): Promise<IncomingMessage> {
    const endMs = performance.now() + deadlineMs;
    for (let retries = 0; ; retries += 1) {
      const response = await this.#send(request, signal);
      const seconds = response.headers["retry-after"] ?? "";
      if (response.statusCode !== 429 || !/^\d+$/.test(seconds) || retries === MOST_RETRIES) return response;
      const waitMs = Number(seconds) * 1000;
      if (performance.now() + waitMs >= endMs) return response;
      await this.#readAll(response);
      await sleep(waitMs, undefined, { signal });
    }
  }

  #send(request: KubeRequest, signal: AbortSignal): Promise<IncomingMessage> {
    const body = request.body === undefined ? undefined : JSON.stringify(request.body);
    return new Promise((resolve, reject) => {
      const abort = (): void => reject(signal.reason);
      signal.addEventListener("abort", abort);
      const start = (credentials: Credentials): void => {
        this.#checkFence(request);
        const outgoing = this.#open(request, credentials, signal);
        const finish = (): void => {
          if (this.#isFenced(request)) outgoing.destroy(fenced(request));
          else outgoing.end(body);
        };
        let answered = false;
        // A handshake takes time, in which leadership may go.
        outgoing.once("socket", (socket) => {
          if (socket instanceof TLSSocket && !outgoing.reusedSocket) socket.once("secureConnect", finish);
          else if (socket.connecting) socket.once("connect", finish);
          else finish();
        });
        outgoing.once("response", (response) => {
          answered = true;
          signal.removeEventListener("abort", abort);
          this.#count(request, String(response.statusCode));
          resolve(response);
        });
        outgoing.on("error", (error) => {
          if (answered) return;
          this.#count(request, "<error>");
          // The server may close an idle connection just as it is used again.
          if (request.method === "GET" && outgoing.reusedSocket && !signal.aborted) attempt();
          else reject(error);
        });
      };
      const attempt = (): void => void this.#options.connection.credentials().then(start).catch(reject);
      attempt();
    });
  }

  #open(request: KubeRequest, { headers, tls }: Credentials, signal: AbortSignal): ClientRequest {
    const query = new URLSearchParams();
    for (const [name, value] of Object.entries(request.query ?? {})) if (value) query.set(name, value);
    return (this.#server.protocol === "https:" ? httpsRequest : httpRequest)(this.#server, {
      ...tls,
      agent: this.#agent,
      signal,
      method: request.method,
      path: `${this.#server.pathname.replace(/\/$/, "")}${request.path}${query.size > 0 ? `?${query.toString()}` : ""}`,
      headers: {
        ...headers,
        accept: request.accept ?? "application/json",
        "user-agent": this.#options.userAgent ?? "caphz",
        ...(request.body !== undefined && { "content-type": request.contentType ?? "application/json" }),
        // Node frames the body of a DELETE only when told to.
        ...(request.body !== undefined && request.method === "DELETE" && { "transfer-encoding": "chunked" }),
      },
    });
  }

  #isFenced({ method }: KubeRequest): boolean {
    return this.#closed || (method !== "GET" && this.#options.mayWrite?.() === false);
  }

  #checkFence(request: KubeRequest): void {
    if (this.#isFenced(request)) throw fenced(request);
  }

  #timedOut(request: KubeRequest, ms: number): KubeError {
    // Whatever killed this connection has probably killed the idle ones too.
    for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
    return new KubeError(0, "Timeout", `${describe(request)}: no reply within ${ms} ms`);
  }

  async #readAll(response: IncomingMessage): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      this.#checkSize((bytes += chunk.length));
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  #checkSize(bytes: number): void {
    if (bytes <= this.#maxBytes) return;
    throw new KubeError(0, "TooLarge", `The API server sent more than ${this.#maxBytes} bytes in one piece`);
  }

  #count({ method }: KubeRequest, code: string): void {
    const { registry, metricsHost = this.#server.host } = this.#options;
    if (registry) requestsMetric(registry).inc({ code, method, host: metricsHost });
  }
}

function describe({ method, path }: KubeRequest): string {
  return `${method} ${path}`;
}

function fenced(request: KubeRequest): KubeError {
  return new KubeError(0, "Fenced", `${describe(request)}: not sent, because this process is no longer in charge`);
}

/** Drops the parser's error, which quotes its input. */
function parseJson(bytes: Buffer): unknown {
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return undefined;
  }
}
