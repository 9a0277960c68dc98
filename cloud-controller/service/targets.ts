import { privateIP, robotNumberIn, serverIDIn } from "../../hetzner/addresses.ts";
import { placesTaken, targetKey, type WantedTarget } from "../../hetzner/load-balancer-changes.ts";
import type { LoadBalancer, LoadBalancerTarget, LoadBalancerType, Server } from "../../hetzner/wire.ts";
import { msSince } from "../../lib/clock.ts";
import { isPrivate, parseAddress } from "../../lib/ip-range.ts";
import type { ServerLookup, WorkloadContext } from "../context.ts";
import { hasTaint, type Node, UNINITIALIZED_TAINT } from "../nodes.ts";
import { ANNOTATION_PREFIX } from "./annotations.ts";
import type { Warning } from "./refusal.ts";
import type { UIDScope } from "./scope.ts";
import { bool } from "./value-types.ts";

const EXCLUDE_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";
/** A new Node normally gets its provider ID within this time. */
const STARTING_MS = 45_000;
const MOST_NAMED = 3;

/** A Node that is to get traffic. */
export interface Backend {
  readonly node: Node;
  readonly lookup: ServerLookup;
  /** Its target, or why there is none. */
  readonly target: WantedTarget | string;
  /** Set when the target takes another path than was asked for. */
  readonly detour?: Warning;
}

/** What the Nodes of one selection come to. */
export interface Placement {
  /** By their keys. */
  readonly targets: ReadonlyMap<string, WantedTarget>;
  /** A Node that cannot be placed keeps the target that it has: a failed lookup must not cut off traffic. */
  readonly keepTarget: (target: LoadBalancerTarget) => boolean;
  readonly warnings: readonly Warning[];
  /** Where most of the servers are. */
  readonly location: string | undefined;
  /** Set when something may change without an event. */
  readonly recheckAfterMs: number | undefined;
}

/** Readiness does not count: the load balancer's health checks see to that, at no cost in requests. */
export function isCandidate(node: Node): boolean {
  const excluded = bool.read(node.metadata.labels?.[EXCLUDE_LABEL] ?? "false") ?? true;
  const leaving = node.metadata.deletionTimestamp !== undefined || hasTaint(node, "ToBeDeletedByClusterAutoscaler");
  return !excluded && !leaving;
}

/** All that decides the target of a Node that is selected. */
export function targetFacts(node: Node): string {
  return `${node.spec.providerID} ${internalIP(node)}`;
}

export function backendOf(
  context: WorkloadContext,
  node: Node,
  lookup: ServerLookup,
  usePrivate: boolean | undefined,
): Backend {
  const { name } = node.metadata;
  const target =
    lookup.kind === "cloud"
      ? cloudTarget(lookup.server, context.networkID, usePrivate)
      : dedicatedTarget(context, node, lookup, usePrivate);
  if (typeof target === "string") return { node, lookup, target };
  if (usePrivate && lookup.kind === "robot" && target.ip?.ip === lookup.server.server_ip) {
    const message = `Node ${name} has no known private address, so its public one is used.`;
    return { node, lookup, target, detour: { reason: "InternalIPNotConfigured", message } };
  }
  if (usePrivate === false && target.use_private_ip) {
    const message = `${ANNOTATION_PREFIX}use-private-ip is false, but Node ${name} has no public IPv4 address, so its private one is used.`;
    return { node, lookup, target, detour: { reason: "IneffectiveAnnotation", message } };
  }
  return { node, lookup, target };
}

export function placementOf(context: WorkloadContext, backends: readonly Backend[]): Placement {
  const isStarting = (node: Node): boolean =>
    !node.spec.providerID &&
    hasTaint(node, UNINITIALIZED_TAINT) &&
    msSince(context.clock, node.metadata.creationTimestamp) < STARTING_MS;
  const unplaced = backends.filter(({ target }) => typeof target === "string");
  const problems = unplaced.flatMap(({ node, target }) =>
    typeof target === "string" && !isStarting(node) ? `${node.metadata.name}: ${target}` : [],
  );
  const warnings = backends.flatMap(({ detour }) => detour ?? []).slice(0, MOST_NAMED);
  if (problems.length > 0) {
    const more = problems.length > MOST_NAMED ? ` There are ${problems.length - MOST_NAMED} more.` : "";
    const message = `Some Nodes cannot become targets. ${problems.slice(0, MOST_NAMED).join(" ")}${more}`;
    warnings.push({ reason: "NodeSkipped", message });
  }
  if (!backends.some(({ node }) => node.spec.providerID))
    warnings.push({ reason: "UnAvailableLoadBalancer", message: "No Node is eligible to get the Service's traffic." });

  const keptServers = new Set(unplaced.map(({ node }) => serverIDIn(node.spec.providerID)));
  const lacksDedicated = unplaced.some(({ node }) => robotNumberIn(node.spec.providerID));
  const keepTarget = ({ type, server }: LoadBalancerTarget): boolean => {
    if (!context.nodes.current) return true;
    if (type === "server") return keptServers.has(server?.id);
    return type === "ip" ? context.servers.robot === "off" || lacksDedicated : true;
  };
  const targets = backends.flatMap(({ target }) => (typeof target === "string" ? [] : target));
  return {
    targets: new Map(targets.map((target) => [targetKey(target), target])),
    keepTarget,
    warnings,
    location: commonestLocation(backends),
    recheckAfterMs: lacksDedicated || problems.length < unplaced.length ? STARTING_MS : undefined,
  };
}

/**
 * Leaves out the servers that a label selector of the load balancer holds already, and what the type has no room for.
 * Present targets come first, so that the choice is stable.
 */
export function fitTargets(
  scope: UIDScope,
  placement: Placement,
  { type, usePrivate }: { type: LoadBalancerType; usePrivate: boolean | undefined },
  present: LoadBalancer["targets"] = [],
): WantedTarget[] {
  const selectors = present.filter((each) => usePrivate === undefined || usePrivate === Boolean(each.use_private_ip));
  const selected = new Set(selectors.flatMap(({ targets = [] }) => targets.map(targetKey)));
  const presentKeys = new Set(present.map(targetKey));
  const staying = [...presentKeys.difference(selected)].flatMap((key) => placement.targets.get(key) ?? []);
  const kept = present.filter((target) => !placement.targets.has(targetKey(target)) && placement.keepTarget(target));
  const room = kept.reduce((left, target) => left - placesTaken(target), type.max_targets);
  const targets = staying.slice(0, type.max_targets);
  for (const [key, target] of placement.targets) {
    if (presentKeys.has(key) || selected.has(key)) continue;
    if (targets.length >= room) {
      const message = `Type ${type.name} holds ${type.max_targets} targets, so some Nodes are left out. Choose a larger type, or narrow the Nodes with node-selector.`;
      scope.warn("MaxTargetsReached", message);
      break;
    }
    targets.push(target);
  }
  return targets;
}

function internalIP(node: Node): string | undefined {
  // A Node writes its own addresses, and a public one would reach any dedicated server of the account.
  return node.status.addresses?.find(({ type, address }) => type === "InternalIP" && isPrivate(parseAddress(address)))
    ?.address;
}

function commonestLocation(backends: readonly Backend[]): string | undefined {
  const locations = backends.flatMap(({ lookup }) => {
    if (lookup.kind === "cloud") return lookup.server.location.name;
    return lookup.kind === "robot" ? lookup.server.dc.toLowerCase().replace(/-.*/, "") : [];
  });
  const groups = [...Map.groupBy(locations, (location) => location).values()];
  return groups.toSorted((a, b) => b.length - a.length)[0]?.[0];
}

function dedicatedTarget(
  { mode, networkID, servers }: WorkloadContext,
  node: Node,
  lookup: Exclude<ServerLookup, { kind: "cloud" }>,
  usePrivate: boolean | undefined,
): WantedTarget | string {
  const stated = lookup.kind === "robot" ? lookup.privateIP : undefined;
  // Hosted, a Node's word could send traffic to any server behind the vSwitch.
  const known = mode === "hosted" ? stated : internalIP(node);
  const inside = networkID === undefined || usePrivate === false ? undefined : known;
  const ipTarget = (ip: string): WantedTarget => ({ type: "ip", ip: { ip } });
  if (lookup.kind !== "robot") {
    const unverifiable = servers.robot === "addresses-only" && robotNumberIn(node.spec.providerID);
    return unverifiable && inside ? ipTarget(inside) : lookup.message;
  }
  const outside = lookup.server.server_ip;
  if (inside && (usePrivate || !outside)) return ipTarget(inside);
  return outside ? ipTarget(outside) : "Its server has neither a public IPv4 address nor a known private one.";
}

function cloudTarget(server: Server, networkID: number | undefined, usePrivate?: boolean): WantedTarget | string {
  const use_private_ip = usePrivate || server.public_net.ipv4 === null;
  if (use_private_ip && !privateIP(server, networkID)) {
    return `Its server ${usePrivate ? "" : "has no public IPv4 address, and "}is not in the cluster's private network.`;
  }
  return { type: "server", server: { id: server.id }, use_private_ip };
}
