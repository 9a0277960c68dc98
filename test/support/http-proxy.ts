import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { type AddressInfo, connect } from "node:net";
import type { Duplex } from "node:stream";

export interface HttpProxy {
  /** With the user and password that it demands. */
  readonly url: string;
  /** Each request that it let through, such as "CONNECT api.test:443". */
  readonly seen: string[];
  stop(): void;
}

const CREDENTIALS = "user:pass";

/** A forward proxy that takes every host for 127.0.0.1, so that the names which tests use need not exist. */
export async function startHttpProxy(): Promise<HttpProxy> {
  const seen: string[] = [];
  const tunnels: Duplex[] = [];
  const authorization = `Basic ${btoa(CREDENTIALS)}`;
  const server = createServer((request, response) => {
    if (request.headers["proxy-authorization"] !== authorization) return void response.writeHead(407).end();
    const { method, headers } = request;
    const { host, port, pathname, search } = new URL(request.url ?? "");
    seen.push(`${method} ${host}`);
    const onward = forward({ host: "127.0.0.1", port, path: pathname + search, method, headers, agent: false });
    onward.on("response", (reply) => reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.headers)));
    request.pipe(onward.on("error", () => response.destroy()));
  });
  server.on("connect", ({ url = "", headers }, client) => {
    tunnels.push(client.on("error", () => {}));
    if (headers["proxy-authorization"] !== authorization) return void client.end("HTTP/1.1 407 No\r\n\r\n");
    seen.push(`CONNECT ${url}`);
    const target = connect(Number(url.split(":").at(-1)), "127.0.0.1").on("error", () => client.destroy());
    tunnels.push(target);
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(target).pipe(client);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = (): void => {
    for (const tunnel of tunnels) tunnel.destroy();
    server.close().closeAllConnections();
  };
  return { url: `http://${CREDENTIALS}@127.0.0.1:${(server.address() as AddressInfo).port}`, seen, stop };
}
