/** The fixture of the simulator's own tests: one project, a clock that moves by hand, and plain HTTP calls. */
import { expect, test as base } from "vitest";
import {
  type Clock,
  type Project,
  type Simulator,
  startSimulator,
  type UserReply,
  type wire,
} from "../../simulator/index.ts";
import { type TrafficCheck, validateTraffic } from "./openapi.ts";

class SteppedClock implements Clock {
  #nowMs = Date.parse("2026-12-01T00:00:00Z");
  readonly #timers = new Set<{ dueMs: number; callback: () => void }>();

  now(): number {
    return this.#nowMs;
  }

  wallTime(): number {
    return this.now();
  }

  setTimer(delayMs: number, callback: () => void): () => void {
    const timer = { dueMs: this.#nowMs + delayMs, callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  advance(durationMs: number): void {
    const endMs = this.#nowMs + durationMs;
    for (;;) {
      const [next] = [...this.#timers].sort((a, b) => a.dueMs - b.dueMs);
      if (!next || next.dueMs > endMs) break;
      this.#timers.delete(next);
      this.#nowMs = next.dueMs;
      next.callback();
    }
    this.#nowMs = endMs;
  }
}

export interface HttpReply {
  status: number;
  headers: Headers;
  /** The error code, if any. */
  code: string | undefined;
  body: UserReply & Record<string, unknown>;
}

export class Session {
  readonly simulator: Simulator;
  readonly project: Project;
  readonly clock: SteppedClock;
  readonly traffic: TrafficCheck;

  constructor(simulator: Simulator, clock: SteppedClock) {
    this.simulator = simulator;
    this.clock = clock;
    this.project = simulator.addProject();
    this.traffic = validateTraffic(simulator);
  }

  /** Sends a request such as "GET /servers?page=2". */
  async send(request: string, body?: unknown, token = this.project.token): Promise<HttpReply> {
    const [method = "", path = ""] = request.split(/ (.*)/);
    const response = await fetch(this.simulator.url + path, {
      method,
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    const parsed = (text.startsWith("{") ? JSON.parse(text) : { text }) as HttpReply["body"] & {
      error?: { code: string };
    };
    return { status: response.status, headers: response.headers, code: parsed.error?.code, body: parsed };
  }

  /** Sends a request that must succeed, and lets its actions end. */
  async done(request: string, body?: unknown): Promise<HttpReply["body"]> {
    const reply = await this.send(request, body);
    expect(reply.body.error, request).toBeUndefined();
    this.clock.advance(30_000);
    return reply.body;
  }

  /** The status and error code, such as "423 locked". */
  async outcome(request: string, body?: unknown, token?: string): Promise<string> {
    const { status, code } = await this.send(request, body, token);
    return code ? `${status} ${code}` : String(status);
  }

  addServer(name: string, fields: object = {}): wire.Server {
    return this.project.asUser("POST", "/servers", aServer(name, fields)).server;
  }

  addNetwork(name = "net", fields: object = {}): wire.Network {
    return this.project.asUser("POST", "/networks", aNetwork(name, fields)).network;
  }

  addLoadBalancer(name = "lb", fields: object = {}): wire.LoadBalancer {
    return this.project.asUser("POST", "/load_balancers", aLoadBalancer(name, fields)).load_balancer;
  }
}

export function aServer(name: string, fields: object = {}): object {
  return { name, server_type: "cx23", image: "ubuntu-24.04", location: "fsn1", ...fields };
}

export function aSubnet(range: string, fields: object = {}): object {
  return { type: "cloud", network_zone: "eu-central", ip_range: range, ...fields };
}

export function aNetwork(name: string, fields: object = {}): object {
  return { name, ip_range: "10.0.0.0/16", subnets: [aSubnet("10.0.0.0/24")], ...fields };
}

export function aLoadBalancer(name: string, fields: object = {}): object {
  return { name, load_balancer_type: "lb11", location: "fsn1", ...fields };
}

export function aService(port: number, fields: object = {}): object {
  const health_check = { protocol: "tcp", port, interval: 15, timeout: 10, retries: 3 };
  return { protocol: "tcp", listen_port: port, destination_port: port, proxyprotocol: false, health_check, ...fields };
}

/** Many of these tests send bad requests on purpose, so only the replies are held to the description here. */
export const test = base.extend<{ api: Session }>({
  api: async ({}, use) => {
    const clock = new SteppedClock();
    const session = new Session(await startSimulator({ clock }), clock);
    await use(session);
    await session.simulator.close();
    expect(session.traffic.violations.filter((violation) => violation.includes(" reply: "))).toEqual([]);
  },
});
