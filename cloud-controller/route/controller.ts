import { privateIP, serverIDIn } from "../../hetzner/addresses.ts";
import type { Caller } from "../../hetzner/budget.ts";
import { timestamp } from "../../lib/clock.ts";
import { parseRange } from "../../lib/ip-range.ts";
import { isNotFound } from "../../runtime/index.ts";
import type { WorkloadContext } from "../context.ts";
import { newController, type Requeue } from "../node-queue.ts";
import { conditionOf, type Node, nodes as nodeResource } from "../nodes.ts";
import { inPodRange } from "./ownership.ts";
import { RouteTable } from "./table.ts";

export interface RouteSettings {
  networkID: number;
  /** The cluster's Pod ranges. No route outside them is ever removed. */
  podCIDRs: readonly string[];
}

interface Need {
  node: Node;
  destination: string;
  gateway: string | undefined;
  /** Why the Node can have no route. */
  problem?: string | undefined;
}

/** Routes each Node's IPv4 Pod range to its server, and reports that in the condition NetworkUnavailable. */
export async function runRouteController(
  context: WorkloadContext,
  settings: RouteSettings,
  signal: AbortSignal,
): Promise<void> {
  const table = new RouteTable(context, settings.networkID, settings.podCIDRs);
  const controller = newController(context, {
    name: "node-route",
    reconcile: (_key, reconcileSignal) =>
      reconcile(context, settings, table, context.caller("create", reconcileSignal)),
  });
  const wake = (): void => controller.enqueueAfter("routes", 500);
  const inputs = (node: Node | undefined): string =>
    JSON.stringify(node && [node.spec.podCIDRs, node.spec.providerID, node.status.addresses]);
  const subscriptions = [
    context.nodes.onChange(({ type, object, previous }) => {
      if (type !== "updated" || inputs(previous) !== inputs(object)) wake();
    }),
    context.project.subscribe((event) => {
      if (event.type === "changed" && event.kind === "network" && event.resource.id === settings.networkID) wake();
    }),
  ];
  wake();
  await controller.run(signal);
  for (const unsubscribe of subscriptions) unsubscribe();
}

async function reconcile(
  context: WorkloadContext,
  settings: RouteSettings,
  table: RouteTable,
  caller: Caller,
): Promise<Requeue> {
  const { project, nodes, labels } = context;
  const { networkID } = settings;
  // To a cache that has fallen behind, the route of a new Node would look stale.
  if (!nodes.current) return { requeueAfterMs: 5000 };
  if (!(await project.networks.resolve({ id: networkID }, caller))) throw new Error(`Network ${networkID} is gone`);
  await project.servers.load(caller);
  const needs: Need[] = [];
  const ownAddresses = new Set(project.servers.owned(labels).flatMap((server) => privateIP(server, networkID) ?? []));
  for (const node of nodes.list()) {
    const need = await needOf(context, settings, node, caller);
    if (need) needs.push(need);
    if (need?.gateway) ownAddresses.add(need.gateway);
  }
  // Of two Nodes that claim one range, the one that has the route keeps it.
  const routed = ({ destination, gateway = "" }: Need): number => Number(table.has({ destination, gateway }));
  const rank = (need: Need): number => 2 * routed(need) + Number(need.gateway !== undefined);
  const ordered = needs.toSorted((a, b) => rank(b) - rank(a));
  const gateways = new Map(ordered.toReversed().map(({ destination, gateway }) => [destination, gateway]));
  await table.prune({ gateways, ownAddresses }, caller);

  for (const { node, destination, gateway, problem } of ordered) {
    if (!gateway && !problem) continue;
    const failure = gateway && !problem ? await table.ensure({ destination, gateway }, caller) : problem;
    await report(context, node, failure, caller.signal);
  }
  return { requeueAfterMs: 60_000 };
}

async function needOf(
  { servers, mode, events }: WorkloadContext,
  { networkID, podCIDRs }: RouteSettings,
  node: Node,
  caller: Caller,
): Promise<Need | undefined> {
  const destination = node.spec.podCIDRs?.find((cidr) => parseRange(cidr)?.family === "ipv4");
  if (!destination) return undefined;
  const need = { node, destination, gateway: undefined };
  if (!inPodRange(destination, podCIDRs)) {
    const problem = `The Node's range ${destination} is outside the cluster's Pod range ${podCIDRs.join(", ")}.`;
    if (mode === "hosted") return { ...need, problem: `${problem} Correct the Cluster's spec.clusterNetwork.pods.` };
    events.warning(
      node,
      "ClusterCIDRMisconfigured",
      `${problem} Its route will never be removed. Correct --cluster-cidr.`,
    );
  }
  // Hetzner cannot route to a dedicated server, and a Node that is not initialised yet will come by again.
  if (serverIDIn(node.spec.providerID) === undefined) return need;
  const found = await servers.find(node, caller);
  if (found.kind !== "cloud") return need;
  const gateway = privateIP(found.server, networkID);
  const problem = gateway ? undefined : `Server ${found.server.id} is not attached to network ${networkID}. Attach it.`;
  return { ...need, gateway, problem };
}

async function report(
  { kube, nodes, events, clock }: WorkloadContext,
  { metadata }: Node,
  failure: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  const node = nodes.get(metadata.name);
  if (!node || node.metadata.uid !== metadata.uid) return;
  if (failure) events.warning(node, "FailedToCreateRoute", failure);
  const status = failure ? "True" : "False";
  if (conditionOf(node, "NetworkUnavailable")?.status === status) return;
  const now = timestamp(clock.wallTime());
  const condition = {
    type: "NetworkUnavailable",
    status,
    reason: failure ? "NoRouteCreated" : "RouteCreated",
    message: failure ?? "The Node's Pod range is routed.",
    lastHeartbeatTime: now,
    lastTransitionTime: now,
  };
  const patch = { status: { conditions: [condition] } };
  const write = kube.strategicPatch(nodeResource, metadata, patch, { subresource: "status", signal });
  await nodes.track(metadata.name, write).catch((error: unknown) => {
    if (!isNotFound(error)) throw error;
  });
}
