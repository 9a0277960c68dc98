import { robotNumberIn, serverIDIn } from "../hetzner/addresses.ts";
import type { Caller } from "../hetzner/budget.ts";
import { PAGE_SIZE } from "../hetzner/client.ts";
import { unless } from "../hetzner/errors.ts";
import { carries, LABEL, labelValue } from "../hetzner/ownership.ts";
import type { Project } from "../hetzner/project.ts";
import type { RobotAccount } from "../hetzner/robot.ts";
import type { Labels, RobotServer, Server } from "../hetzner/wire.ts";
import { backoffDelayMs } from "../lib/backoff.ts";
import type { Clock } from "../lib/clock.ts";
import { RecentMap } from "../lib/recent-map.ts";
import type { NodeServer, NodeServers, ServerLookup } from "./context.ts";
import type { Node } from "./nodes.ts";

/** No server is deleted and another booted under its name within this time. */
const CLOUD_FRESH_MS = 10_000;
const MISS_BACKOFF = { baseMs: CLOUD_FRESH_MS, maxMs: 10 * 60_000 };
const ROBOT_FRESH_MS = 60_000;
const ROBOT_MAX_AGE_MS = 5 * 60_000;

/** The servers that the Nodes of a hosted cluster may be. */
export interface ServerFence {
  labels: Labels;
  robotServers: readonly { number: number; privateIP?: string | undefined }[];
}

export interface DirectoryOptions {
  clock: Clock;
  project: Project;
  /** Without one, a Node may be any server of the project or the Robot account. */
  fence?: ServerFence | undefined;
  /** Absent when dedicated servers are off. */
  robot?: { account: RobotAccount | undefined; maxAgeMs?: number | undefined } | undefined;
}

/** Says which server a Node is, and whether that server is gone. */
export class ServerDirectory implements NodeServers {
  readonly robot: NodeServers["robot"];
  readonly #options: DirectoryOptions;
  /** With credentials for the wrong project or account, every server looks gone. These have shown a Node's server. */
  readonly #proven: Record<"cloud" | "robot", boolean>;
  readonly #misses = new RecentMap<number | string, { count: number; untilMs: number }>(5000);

  constructor(options: DirectoryOptions) {
    this.#options = options;
    this.robot = options.robot ? (options.robot.account ? "on" : "addresses-only") : "off";
    // Hosted controllers run only on a token that is proven already.
    this.#proven = { cloud: options.fence !== undefined, robot: false };
  }

  async find(node: Node, caller: Caller): Promise<ServerLookup> {
    const { providerID } = node.spec;
    if (!providerID) return this.named(node.metadata.name, caller);
    const [id, number] = [serverIDIn(providerID), robotNumberIn(providerID)];
    if (id !== undefined) return this.#cloudByID(id, caller);
    if (number !== undefined) return this.#robotByNumber(number);
    return refused("The provider ID is not of the form hcloud://ID, hrobot://NUMBER or hcloud://bm-NUMBER.");
  }

  /** The server for a Node of this name, whatever the Node itself claims. */
  async named(name: string, caller: Caller): Promise<ServerLookup> {
    const { project, fence } = this.#options;
    await project.servers.load(caller);
    const cached = this.#cloudNamed(name);
    const dedicated = await this.#robotServers(({ server_name }) => server_name === name, !cached).catch((error) => {
      // Robot's troubles must not keep Cloud Nodes from starting.
      if (cached) return [];
      throw error;
    });
    if (!cached && dedicated.length === 0 && !fence) await this.#lookFor(name, caller);
    const server = this.#cloudNamed(name);
    const [found, another] = [...(server ? [{ kind: "cloud", server } as const] : []), ...dedicated];
    if (another)
      return refused(`Several servers are named ${name}. Rename one, or start the kubelet with --provider-id.`);
    return found ?? missing(`${fence ? "The cluster" : "The project"} has no server named ${name}.`);
  }

  /** As `find`, for a provider ID that can never be corrected: a name in the cache may have passed to another server. */
  async findAfresh(node: Node, caller: Caller): Promise<ServerLookup> {
    const { project, clock, fence, robot } = this.#options;
    const found = await this.find(node, caller);
    const stale = clock.now() - (project.servers.listedAtMs ?? 0) > CLOUD_FRESH_MS;
    if (found.kind === "robot") await robot?.account?.servers(ROBOT_FRESH_MS);
    else if (found.kind === "cloud" && stale && !fence) await this.#lookFor(found.server.id, caller);
    else return found;
    return this.find(node, caller);
  }

  async isOff(found: NodeServer): Promise<boolean> {
    if (found.kind === "cloud") return found.server.status === "off";
    return (await this.#options.robot?.account?.isOff(found.server.server_number)) ?? false;
  }

  /** Whether the credentials have shown the server of any of these Nodes, which makes "not found" mean gone. */
  async canProveAbsence(node: Node, others: () => Node[], caller: Caller): Promise<boolean> {
    const kind = robotNumberIn(node.spec.providerID) === undefined ? "cloud" : "robot";
    const idIn = kind === "cloud" ? serverIDIn : robotNumberIn;
    for (const other of this.#proven[kind] ? [] : others()) {
      if (!this.#proven[kind] && idIn(other.spec.providerID) !== undefined) await this.find(other, caller);
    }
    return this.#proven[kind];
  }

  /** Asks Hetzner directly. A name that matches nothing proves nothing, so a Node without provider ID is never gone. */
  async isGone({ spec }: Node, caller: Caller): Promise<boolean> {
    const { project, robot } = this.#options;
    const [id, number] = [serverIDIn(spec.providerID), robotNumberIn(spec.providerID)];
    // Past the inventory, which must not start to follow a stranger's server because a Node names it.
    if (id !== undefined) return !(await unless(["not_found"], project.client.get(`/servers/${id}`, {}, caller)));
    return number !== undefined && robot?.account !== undefined && !(await robot.account.read(number));
  }

  /** While the project fits one page, a list answers for every Node at once. Beyond that, asking for one server is cheaper. */
  async #lookFor(idOrName: number | string, caller: Caller): Promise<void> {
    const { project, clock } = this.#options;
    if (project.servers.size < PAGE_SIZE) return project.servers.load(caller, CLOUD_FRESH_MS);
    const { count = 0, untilMs = 0 } = this.#misses.get(idOrName) ?? {};
    if (clock.now() < untilMs) return;
    const isID = typeof idOrName === "number";
    const found = isID
      ? await project.servers.read(idOrName, caller)
      : (await project.servers.search({ name: idOrName }, caller))[0];
    const next = { count: count + 1, untilMs: clock.now() + backoffDelayMs(MISS_BACKOFF, count + 1) };
    this.#misses.set(idOrName, found ? { count: 0, untilMs: 0 } : next);
  }

  async #cloudByID(id: number, caller: Caller): Promise<ServerLookup> {
    const { project, fence } = this.#options;
    await project.servers.load(caller);
    // The servers of a hosted cluster enter the inventory as they are created, so a miss is not worth a request.
    if (!project.servers.get(id) && !fence) await this.#lookFor(id, caller);
    const server = project.servers.get(id);
    if (!server) return missing(`${fence ? "The cluster" : "The project"} has no server ${id}.`);
    if (fence && !carries(server, fence.labels)) return refused(`The cluster has no server ${id}.`);
    this.#proven.cloud = true;
    return { kind: "cloud", server };
  }

  /** A server's name has a suffix when a stranger holds the machine's, and its Node may go by either. */
  #cloudNamed(name: string): Server | undefined {
    const { project, fence } = this.#options;
    const holder = project.servers.holderOf(name);
    if (!fence || (holder && carries(holder, fence.labels))) return holder;
    const [server, another] = project.servers.owned({ ...fence.labels, [LABEL.owner]: labelValue(name) });
    return another ? undefined : server;
  }

  async #robotByNumber(number: number): Promise<ServerLookup> {
    const { fence } = this.#options;
    if (fence && !fence.robotServers.some((allowed) => allowed.number === number)) {
      return refused(`Dedicated server ${number} is not in the HetznerCluster's spec.cloudController.robotServers.`);
    }
    if (this.robot === "off") return refused("This is a dedicated server. Set ROBOT_ENABLED to true.");
    if (this.robot !== "on") return refused("This is a dedicated server. Put a Robot user and password in the Secret.");
    const [found] = await this.#robotServers(({ server_number }) => server_number === number, true);
    this.#proven.robot ||= found !== undefined;
    return found ?? missing(`The Robot account has no server ${number}.`);
  }

  async #robotServers(matches: (server: RobotServer) => boolean, expected: boolean): Promise<ServerLookup[]> {
    const { fence, robot: { account, maxAgeMs = ROBOT_MAX_AGE_MS } = {} } = this.#options;
    if (!account) return [];
    const cached = await account.servers(maxAgeMs);
    const servers = expected && !cached.some(matches) ? await account.servers(ROBOT_FRESH_MS) : cached;
    return servers.filter(matches).flatMap((server) => {
      const allowed = fence?.robotServers.find(({ number }) => number === server.server_number);
      return fence && !allowed ? [] : { kind: "robot", server, privateIP: allowed?.privateIP };
    });
  }
}

function missing(message: string): ServerLookup {
  return { kind: "missing", message };
}

function refused(message: string): ServerLookup {
  return { kind: "refused", message };
}
