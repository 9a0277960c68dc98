import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

export interface TcpProxy {
  /** The target's URL with the proxy's port. */
  url: string;
  readonly connections: number;
  /** Open connections stay open and carry nothing more, as after a lost route. New ones work. */
  silence(): void;
  /** Cuts all connections, and new ones too until `open`. */
  block(): void;
  open(): void;
  close(): void;
}

/** Sits in front of a server on 127.0.0.1, to break the network between it and a client. */
export async function startTcpProxy(targetUrl: string): Promise<TcpProxy> {
  const target = new URL(targetUrl);
  const sockets = new Set<Socket>();
  let blocked = false;
  let connections = 0;
  const server = createServer((client) => {
    if (blocked) return void client.destroy();
    connections++;
    const upstream = connect(Number(target.port), "127.0.0.1");
    for (const socket of [client, upstream]) {
      sockets.add(socket.setNoDelay());
      socket.on("error", () => undefined).on("close", () => sockets.delete(socket));
    }
    client.pipe(upstream).pipe(client);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const block = (): void => {
    blocked = true;
    for (const socket of sockets) socket.destroy();
  };
  return {
    url: `${target.protocol}//127.0.0.1:${(server.address() as AddressInfo).port}`,
    get connections() {
      return connections;
    },
    silence: () => sockets.forEach((socket) => socket.unpipe()),
    block,
    open: () => void (blocked = false),
    close() {
      block();
      server.close();
    },
  };
}
