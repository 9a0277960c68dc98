import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import type { wire } from "../../../simulator/index.ts";
import { probePort } from "../probe-port.ts";

/** The way to one target. */
export interface Backend {
  host: string;
  /** The load balancer's own address on that side. */
  localAddress: string;
}

interface Check {
  health: wire.Health;
  failures: number;
  dueMs: number;
}

export function backendsOf({ targets, public_net, private_net }: wire.LoadBalancer): Backend[] {
  return targets
    .flatMap((target) => target.targets ?? [target])
    .flatMap(({ server, ip, use_private_ip }) => {
      const [host, localAddress] = [server?.ip ?? ip?.ip, use_private_ip ? private_net[0]?.ip : public_net.ipv4.ip];
      return host && localAddress ? [{ host, localAddress }] : [];
    });
}

/**
 * One service of a load balancer. It checks its targets as the service says, and gives each connection to the next
 * healthy one. A connection that fails is not tried elsewhere, so a target that is listed wrongly costs requests.
 */
export class BalancedService {
  readonly #service: wire.Service;
  readonly #checks = new Map<string, Check>();
  readonly #sockets = new Set<Socket>();
  #backends: Backend[] = [];
  #turn = 0;

  constructor(service: wire.Service) {
    if (service.protocol !== "tcp" || service.health_check.protocol !== "tcp" || service.proxyprotocol) {
      throw new Error(`Port ${service.listen_port} of a load balancer is not plain TCP, and guests have nothing else.`);
    }
    this.#service = service;
  }

  healthOf(host: string): wire.Health {
    return this.#checks.get(host)?.health ?? "unknown";
  }

  /** Takes the present targets, and starts the checks that are due. */
  follow(backends: Backend[], nowMs = Date.now()): Promise<unknown> {
    this.#backends = backends;
    for (const host of this.#checks.keys()) if (!backends.some((each) => each.host === host)) this.#checks.delete(host);
    return Promise.all(backends.map((backend) => this.#check(backend, nowMs)));
  }

  async #check(backend: Backend, nowMs: number): Promise<void> {
    const { port, interval, timeout, retries } = this.#service.health_check;
    const check = this.#checks.get(backend.host) ?? { health: "unknown", failures: 0, dueMs: nowMs };
    this.#checks.set(backend.host, check);
    if (nowMs < check.dueMs) return;
    check.dueMs = nowMs + interval * 1000;
    const isOpen = (await probePort({ ...backend, port }, timeout * 1000)) === "open";
    check.failures = isOpen ? 0 : check.failures + 1;
    if (isOpen) check.health = "healthy";
    else if (check.failures >= retries) check.health = "unhealthy";
  }

  #forward(client: Socket): void {
    const healthy = this.#backends.filter(({ host }) => this.healthOf(host) === "healthy");
    const backend = healthy[this.#turn++ % healthy.length];
    if (!backend) return void client.destroy();
    const upstream = connect({ ...backend, port: this.#service.destination_port, noDelay: true, allowHalfOpen: true });
    for (const socket of [client, upstream]) {
      this.#sockets.add(socket);
      socket.on("close", () => this.#sockets.delete(socket));
      socket.on("error", () => [client, upstream].forEach((each) => each.destroy()));
    }
    client.pipe(upstream).pipe(client);
  }

  async listen(address: string): Promise<{ stop(): void }> {
    const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => this.#forward(client));
    await once(server.listen(this.#service.listen_port, address), "listening");
    return { stop: () => void server.close() };
  }

  stop(): void {
    for (const socket of this.#sockets) socket.destroy();
  }
}
