import type { Caller } from "../../hetzner/budget.ts";
import { carries } from "../../hetzner/ownership.ts";
import { Serial } from "../../lib/serial.ts";
import type { NodeContext } from "../context.ts";
import { holdingBackoff, newController, type Requeue, runPerNode } from "../node-queue.ts";
import { ipv4PodRange, type Node } from "../nodes.ts";
import { describeRoute, type RouteSettings } from "./ownership.ts";
import { RoutePruner } from "./pruner.ts";
import { NodeRouter } from "./router.ts";
import { RouteTable } from "./table.ts";

const NAME = "node-route";
const RESYNC_MS = 60_000;
const STALE_ROUTES = "stale routes";

type InTurn = (signal: AbortSignal, work: (caller: Caller) => Promise<Requeue>) => Promise<Requeue>;

/**
 * Routes each Node's IPv4 Pod range to its server. Each Node is reconciled by itself, and a second queue removes stale
 * routes, so that no failure holds up another Node. They take turns, as a network takes one change at a time.
 */
export async function runRouteController(
  context: NodeContext,
  settings: RouteSettings,
  signal: AbortSignal,
): Promise<void> {
  const { networkID, podCIDRs } = settings;
  const table = new RouteTable(context, networkID, podCIDRs);
  const pruner = new RoutePruner(context, settings, table);
  const router = new NodeRouter(context, settings, table, pruner);
  const turns = new Serial<number>();
  const inTurn: InTurn = (turnSignal, work) =>
    turns.run(networkID, async () => {
      const caller = context.caller("create", turnSignal);
      await context.project.networks.resolve({ id: networkID }, caller);
      return work(caller);
    });
  const inputs = (node: Node): string => `${ipv4PodRange(node)} ${node.spec.providerID}`;
  const reconcile = async (name: string, caller: Caller): Promise<Requeue> => {
    // The Node may have changed while this waited for its turn.
    const node = context.nodes.get(name);
    if (!node) return undefined;
    if (context.project.networks.get(networkID)) return router.reconcile(node, caller);
    context.events.warning(node, "FailedToCreateRoute", `The project no longer shows network ${networkID}.`);
  };
  await Promise.all([
    runPruner(context, networkID, pruner, inTurn, signal),
    runPerNode(
      context,
      {
        name: NAME,
        concurrency: 1,
        resyncMs: RESYNC_MS,
        differs: (before, after) => inputs(before) !== inputs(after),
        watch: (wake) => watchLostRoutes(context, table, wake),
        reconcile: ({ metadata }, nodeSignal) => inTurn(nodeSignal, (caller) => reconcile(metadata.name, caller)),
      },
      signal,
    ),
  ]);
}

async function runPruner(
  context: NodeContext,
  networkID: number,
  pruner: RoutePruner,
  inTurn: InTurn,
  signal: AbortSignal,
): Promise<void> {
  const { nodes, project, labels, mode } = context;
  const prune = async (caller: Caller): Promise<Requeue> => {
    // To a cache that has fallen behind, the route of a new Node would look stale.
    if (!nodes.current || !project.networks.get(networkID)) return { requeueAfterMs: 5000 };
    return { requeueAfterMs: Math.min(RESYNC_MS, await pruner.pruneAll(caller)) };
  };
  const controller = newController(context, {
    name: NAME,
    reconcile: holdingBackoff(context, (_key, pruneSignal) => inTurn(pruneSignal, prune)),
  });
  const subscriptions = [
    nodes.onChange(({ type, object, inferred }) => {
      if (type !== "deleted") return;
      pruner.noteDeparture(object, !inferred);
      controller.enqueue(STALE_ROUTES);
    }),
    project.subscribe((event) => {
      if (event.type !== "changed") return;
      const { kind, resource } = event;
      const isOwnServer = kind === "server" && (mode === "standalone" || carries(resource, labels));
      if (isOwnServer || (kind === "network" && resource.id === networkID)) controller.enqueueAfter(STALE_ROUTES, 500);
    }),
  ];
  controller.enqueue(STALE_ROUTES);
  await controller.run(signal);
  for (const unsubscribe of subscriptions) unsubscribe();
}

/** Wakes the Nodes that have the range of a route that has left the network. */
function watchLostRoutes({ project, nodes }: NodeContext, table: RouteTable, wake: (name: string) => void): () => void {
  let before = table.routes;
  return project.subscribe((event) => {
    if (event.type !== "changed" || event.kind !== "network" || table.routes === before) return;
    const present = new Set(table.routes.map(describeRoute));
    const lost = before.filter((route) => !present.has(describeRoute(route)));
    before = table.routes;
    for (const { destination } of lost) nodes.keysByIndex("podRange", destination).forEach(wake);
  });
}
