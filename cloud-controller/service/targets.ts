import { privateIP, robotNumberIn, serverIDIn } from "../../hetzner/addresses.ts";
import { placesTaken, targetKey, type WantedTarget } from "../../hetzner/load-balancer-changes.ts";
import type { LoadBalancer, LoadBalancerTarget, LoadBalancerType, Server } from "../../hetzner/wire.ts";
import { isPrivate, parseAddress } from "../../lib/ip-range.ts";
import type { ServerLookup } from "../context.ts";
import { hasTaint, type Node } from "../nodes.ts";
import type { Options } from "./annotations.ts";
import type { UIDScope } from "./scope.ts";
import { bool } from "./value-types.ts";

const EXCLUDE_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";
const ROBOT_RETRY_MS = 60_000;
const MOST_NAMED = 3;

export interface Backend {
  node: Node;
  lookup: ServerLookup;
}

export interface Targets {
  targets: WantedTarget[];
  keepTarget: (target: LoadBalancerTarget) => boolean;
}

/** Readiness does not count: the load balancer's health checks see to that, at no cost in requests. */
export function isCandidate(node: Node): boolean {
  const excluded = bool.read(node.metadata.labels?.[EXCLUDE_LABEL] ?? "false") ?? true;
  const leaving = node.metadata.deletionTimestamp !== undefined || hasTaint(node, "ToBeDeletedByClusterAutoscaler");
  return Boolean(node.spec.providerID) && !excluded && !leaving;
}

export function internalIP(node: Node): string | undefined {
  // A Node writes its own addresses, and a public one would reach any dedicated server of the account.
  return node.status.addresses?.find(({ type, address }) => type === "InternalIP" && isPrivate(parseAddress(address)))
    ?.address;
}

/** The Nodes that are to get the Service's traffic, with their servers. */
export async function findBackends(scope: UIDScope, options: Options): Promise<Backend[]> {
  const selects = options["node-selector"] ?? (() => true);
  const nodes = scope.nodes.list().filter((node) => isCandidate(node) && selects(node.metadata.labels));
  const backends: Backend[] = [];
  for (const node of nodes.toSorted((a, b) => a.metadata.name.localeCompare(b.metadata.name))) {
    const lookup = await scope.servers.find(node, scope.call).catch((error: unknown): ServerLookup => {
      if (robotNumberIn(node.spec.providerID) === undefined) throw error;
      // Trouble with Robot must not hold up the cloud servers.
      scope.waits.wakeAt(scope.clock.now() + ROBOT_RETRY_MS);
      return { kind: "missing", message: "Robot cannot be asked at present." };
    });
    backends.push({ node, lookup });
  }
  return backends;
}

/**
 * A Node that cannot be placed keeps the target that it has: a failed lookup must not cut off traffic.
 * `usePrivate` is absent where each Node gets the public path if it has one.
 */
export function wantedTargets(scope: UIDScope, backends: readonly Backend[], usePrivate: boolean | undefined): Targets {
  const targets = new Map<string, WantedTarget>();
  const unplaced: Node[] = [];
  const problems: string[] = [];
  for (const backend of backends) {
    const target = targetOf(scope, backend, usePrivate);
    if (typeof target === "string") {
      unplaced.push(backend.node);
      problems.push(`${backend.node.metadata.name}: ${target}`);
    } else targets.set(targetKey(target), target);
  }
  if (problems.length > 0) {
    const more = problems.length > MOST_NAMED ? ` There are ${problems.length - MOST_NAMED} more.` : "";
    scope.warn("NodeSkipped", `Some Nodes cannot become targets. ${problems.slice(0, MOST_NAMED).join(" ")}${more}`);
  }
  if (backends.length === 0) scope.warn("UnAvailableLoadBalancer", "No Node is eligible to get the Service's traffic.");

  const keptServers = new Set(unplaced.map((node) => serverIDIn(node.spec.providerID)));
  const keepIPs = scope.servers.robot === "off" || unplaced.some((node) => robotNumberIn(node.spec.providerID));
  const keepTarget = ({ type, server }: LoadBalancerTarget): boolean => {
    if (!scope.nodes.current) return true;
    if (type === "server") return keptServers.has(server?.id);
    return type === "ip" ? keepIPs : true;
  };
  return { targets: [...targets.values()], keepTarget };
}

/** Leaves out what the type has no room for. Present targets come first, so that the choice is stable. */
export function fitTargets(scope: UIDScope, wanted: Targets, type: LoadBalancerType, balancer?: LoadBalancer): Targets {
  const keys = new Set(wanted.targets.map(targetKey));
  const present = new Set(balancer?.targets.map(targetKey));
  const kept = balancer?.targets.filter((target) => !keys.has(targetKey(target)) && wanted.keepTarget(target)) ?? [];
  const room = Math.max(0, type.max_targets - kept.reduce((sum, target) => sum + placesTaken(target), 0));
  if (wanted.targets.length <= room) return wanted;
  const message = `Type ${type.name} holds ${type.max_targets} targets, so some Nodes are left out. Choose a larger type, or narrow the Nodes with node-selector.`;
  scope.warn("MaxTargetsReached", message);
  const staying = wanted.targets.filter((target) => present.has(targetKey(target)));
  const joining = wanted.targets.filter((target) => !present.has(targetKey(target)));
  // Kept targets never push out those that are there: a selector may hold the very same servers.
  const count = Math.max(room, Math.min(staying.length, type.max_targets));
  return { ...wanted, targets: [...staying, ...joining].slice(0, count) };
}

/** A target, or why there is none. */
function targetOf(scope: UIDScope, { node, lookup }: Backend, usePrivate: boolean | undefined): WantedTarget | string {
  if (lookup.kind === "cloud") return cloudTarget(lookup.server, scope.networkID, usePrivate);
  const stated = lookup.kind === "robot" ? lookup.privateIP : undefined;
  // Hosted, a Node's word could send traffic to any server behind the vSwitch.
  const known = scope.mode === "hosted" ? stated : internalIP(node);
  const inside = scope.networkID === undefined || usePrivate === false ? undefined : known;
  const ipTarget = (ip: string): WantedTarget => ({ type: "ip", ip: { ip } });
  if (lookup.kind !== "robot") {
    const unverifiable = scope.servers.robot === "addresses-only" && robotNumberIn(node.spec.providerID);
    return unverifiable && inside ? ipTarget(inside) : lookup.message;
  }
  const outside = lookup.server.server_ip;
  if (inside && (usePrivate || !outside)) return ipTarget(inside);
  if (!outside) return "Its server has neither a public IPv4 address nor a known private one.";
  if (usePrivate) {
    scope.warn(
      "InternalIPNotConfigured",
      `Node ${node.metadata.name} has no known private address, so its public one is used.`,
    );
  }
  return ipTarget(outside);
}

function cloudTarget(server: Server, networkID: number | undefined, usePrivate?: boolean): WantedTarget | string {
  const isPublic = server.public_net.ipv4 !== null;
  const use_private_ip = usePrivate ?? !isPublic;
  if (use_private_ip && !privateIP(server, networkID)) return "Its server is not in the cluster's private network.";
  if (!use_private_ip && !isPublic) return "Its server has no public IPv4 address. Set use-private-ip to true.";
  return { type: "server", server: { id: server.id }, use_private_ip };
}
