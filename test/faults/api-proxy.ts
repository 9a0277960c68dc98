import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { Agent, request as send } from "node:https";
import type { AddressInfo } from "node:net";
import type { Credentials } from "../support/kubeconfig.ts";
import type { ElasticClock } from "./elastic-clock.ts";

/** `hold` keeps back a watch's events, `refuse` cuts a request off before its effect, and `drop` a write after it. */
export interface Interference {
  how: "hold" | "refuse" | "drop";
  /** Such as `machines`. Without it, every kind. */
  plural?: string;
}

export interface ApiProxy {
  readonly credentials: Credentials;
  /** Lasts until the returned function is called. */
  interfere(interference: Interference): () => void;
  stop(): void;
}

/** Stands between one manager and the API server. It reads requests, so one cache can lag while the others keep up. */
export async function startApiProxy(upstream: Credentials, clock: ElasticClock): Promise<ApiProxy> {
  const agent = new Agent({ keepAlive: true, ca: upstream.ca });
  const active = new Set<Interference>();
  const watches = new Map<ServerResponse, () => void>();
  const meets = (how: Interference["how"], { url = "" }: IncomingMessage): boolean =>
    active.values().some((each) => each.how === how && new RegExp(`/${each.plural ?? ".*"}([/?]|$)`).test(url));

  function forward(request: IncomingMessage, response: ServerResponse): void {
    if (meets("refuse", request)) return void response.destroy();
    const { method, headers, url = "" } = request;
    const onward = send(upstream.url + url, { method, headers, agent }, (reply) => {
      reply.on("error", () => response.destroy());
      if (method !== "GET" && meets("drop", request)) return void response.destroy();
      response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
      if (!/[?&]watch=/.test(url)) return void reply.pipe(response);
      const adjust = (): void => {
        if (meets("refuse", request)) response.destroy();
        else if (meets("hold", request)) reply.pause();
        else reply.resume();
      };
      reply.on("data", (chunk: Buffer) => response.write(chunk)).on("end", () => response.end());
      watches.set(response, adjust);
      adjust();
    });
    void clock.slowDuring(new Promise((resolve) => onward.on("response", resolve).on("close", resolve)));
    onward.on("error", () => response.destroy());
    response.on("close", () => {
      watches.delete(response);
      if (!response.writableFinished) onward.destroy();
    });
    request.pipe(onward);
  }

  const server = createServer({ keepAliveTimeout: 0 }, forward);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    credentials: { ...upstream, url },
    interfere(interference) {
      active.add(interference);
      watches.forEach((adjust) => adjust());
      return () => {
        active.delete(interference);
        watches.forEach((adjust) => adjust());
      };
    },
    stop() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}
