/** The Robot webservice for dedicated servers. */
import { randomBytes } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Clock } from "./options.ts";
import type { PublicAddresses } from "./public-addresses.ts";
import type { Robot, RobotAccount, RobotRequest, RobotServer } from "./types.ts";

const hourMs = 3_600_000;
const lockoutMs = 600_000;
const resetTypes = ["sw", "hw", "man", "power", "power_long"];

interface Answer {
  status: number;
  body: unknown;
  errorCode?: string;
}

interface Account {
  handle: RobotAccount;
  operatingStatus: Map<number, string>;
  /** The times of the last hour's requests, by route. */
  usage: Map<string, number[]>;
}

function refusal(status: number, code: string, extra: object = {}): Answer {
  const message = code.toLowerCase().replaceAll("_", " ");
  return { status, errorCode: code, body: { error: { status, code, message, ...extra } } };
}

function reset({ server_ip, server_ipv6_net, server_number }: RobotServer, extra: object = {}): object {
  return { reset: { server_ip, server_ipv6_net, server_number, type: resetTypes, ...extra } };
}

function badField(name: string, value: string | null): Answer {
  return refusal(400, "INVALID_INPUT", {
    missing: value === null ? [name] : null,
    invalid: value === null ? null : [name],
  });
}

function serveOne(account: Account, route: string, server: RobotServer, form: URLSearchParams): Answer {
  if (route === "GET /reset/{n}") {
    return {
      status: 200,
      body: reset(server, { operating_status: account.operatingStatus.get(server.server_number) ?? "running" }),
    };
  }
  if (route === "POST /reset/{n}") {
    const type = form.get("type");
    return type !== null && resetTypes.includes(type)
      ? { status: 200, body: reset(server, { type }) }
      : badField("type", type);
  }
  if (route === "POST /server/{n}") {
    const name = form.get("server_name");
    if (name === null) return badField("server_name", name);
    server.server_name = name;
  }
  return { status: 200, body: { server: { ...server, reset: true, rescue: true, vnc: false, wol: true } } };
}

function serve(account: Account, route: string, path: string, form: URLSearchParams): Answer {
  const { servers } = account.handle;
  if (route.endsWith("{n}")) {
    const server = servers.find(({ server_number }) => path.endsWith(`/${server_number}`));
    return server ? serveOne(account, route, server, form) : refusal(404, "SERVER_NOT_FOUND");
  }
  const listsServers = route === "GET /server";
  if (servers.length === 0) return refusal(404, listsServers ? "SERVER_NOT_FOUND" : "NOT_FOUND");
  return { status: 200, body: servers.map((server) => (listsServers ? { server } : reset(server))) };
}

export class RobotService implements Robot {
  readonly requests: RobotRequest[] = [];
  readonly limits: Record<string, number> = {
    "GET /server": 200,
    "GET /server/{n}": 200,
    "POST /server/{n}": 200,
    "GET /reset": 500,
    "GET /reset/{n}": 500,
    "POST /reset/{n}": 50,
  };
  maintenance = false;
  readonly #clock: Clock;
  readonly #addresses: PublicAddresses;
  readonly #accounts = new Map<string, Account>();
  #failedLogins = 0;
  #lockedUntilMs = -Infinity;
  #nextNumber = 1_500_001;

  constructor(clock: Clock, addresses: PublicAddresses) {
    this.#clock = clock;
    this.#addresses = addresses;
  }

  get lockedOut(): boolean {
    return this.#clock.now() < this.#lockedUntilMs;
  }

  addAccount(credentials: { user?: string; password?: string } = {}): RobotAccount {
    const { user = `#ws+${randomBytes(4).toString("hex")}`, password = randomBytes(12).toString("hex") } = credentials;
    const servers: RobotServer[] = [];
    const operatingStatus = new Map<number, string>();
    const handle: RobotAccount = {
      user,
      password,
      servers,
      addServer: (fields = {}) => {
        const server = this.#newServer(fields);
        servers.push(server);
        return server;
      },
      removeServer: (number) => {
        const index = servers.findIndex(({ server_number }) => server_number === number);
        if (index < 0) throw new Error(`The Robot account has no server ${number}.`);
        servers.splice(index, 1);
      },
      setOperatingStatus: (number, status) => void operatingStatus.set(number, status),
    };
    this.#accounts.set(user, { handle, operatingStatus, usage: new Map() });
    return handle;
  }

  /** Whether a load balancer may use the address as a target. All accounts count as the projects' owner. */
  owns(ip: string): boolean {
    const servers = [...this.#accounts.values()].flatMap(({ handle }) => handle.servers);
    return servers.some(
      (server) => server.ip.includes(ip) || (ip.includes(":") && ip.startsWith(server.server_ipv6_net)),
    );
  }

  handle(request: IncomingMessage, path: string, text: string, response: ServerResponse): void {
    const encoded = /^Basic (.+)$/.exec(request.headers.authorization ?? "")?.[1] ?? "";
    const [user = "", ...password] = Buffer.from(encoded, "base64").toString().split(":");
    const method = request.method ?? "";
    const route = path.replace(/\/\d+$/, "/{n}");
    const isForm = request.headers["content-type"]?.startsWith("application/x-www-form-urlencoded");
    const form = new URLSearchParams(isForm ? text : "");
    const { status, body, errorCode } = this.#answer(user, password.join(":"), `${method} ${route}`, path, form);
    this.requests.push({ time: this.#clock.now(), method, route, path, user, status, errorCode });
    response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
  }

  #answer(user: string, password: string, route: string, path: string, form: URLSearchParams): Answer {
    const nowMs = this.#clock.now();
    if (this.maintenance) return refusal(503, "SERVICE_UNAVAILABLE");
    if (this.lockedOut) return refusal(401, "UNAUTHORIZED");
    const account = this.#accounts.get(user);
    if (account?.handle.password !== password) {
      if (++this.#failedLogins % 3 === 0) this.#lockedUntilMs = nowMs + lockoutMs;
      return refusal(401, "UNAUTHORIZED");
    }
    const limit = this.limits[route];
    if (limit === undefined) return refusal(404, "NOT_FOUND");
    const recent = account.usage.get(route)?.filter((timeMs) => timeMs > nowMs - hourMs) ?? [];
    if (recent.length >= limit)
      return refusal(403, "RATE_LIMIT_EXCEEDED", { max_request: limit, interval: hourMs / 1000 });
    account.usage.set(route, [...recent, nowMs]);
    return serve(account, route, path, form);
  }

  #newServer(fields: Partial<RobotServer>): RobotServer {
    const { server_number = this.#nextNumber++, server_ip = this.#addresses.ipv4() } = fields;
    const { server_ipv6_net = this.#addresses.ipv6Network() } = fields;
    return {
      server_number,
      server_name: `dedicated-${server_number}`,
      server_ip,
      server_ipv6_net,
      product: "AX42",
      dc: "FSN1-DC10",
      traffic: "unlimited",
      status: "ready",
      cancelled: false,
      paid_until: new Date(this.#clock.now() + 30 * 24 * hourMs).toISOString().slice(0, 10),
      ip: [server_ip],
      subnet: [{ ip: server_ipv6_net, mask: "64" }],
      ...fields,
    };
  }
}
