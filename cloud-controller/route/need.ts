import { privateIP, robotNumberIn, serverIDIn } from "../../hetzner/addresses.ts";
import type { Caller } from "../../hetzner/budget.ts";
import type { NodeContext } from "../context.ts";
import { ipv4PodRange, type Node } from "../nodes.ts";
import { isServerGone, serverGoneMessage } from "../server-absence.ts";
import type { OwnRoute } from "./ledger.ts";

export type RouteNeed =
  | { kind: "route"; route: OwnRoute }
  /** The Node's server is proven gone, or has left the network. A route made for it now leads elsewhere. */
  | { kind: "lost"; destination: string; server: number; message: string }
  /** There is nothing to route, or nothing is known of the server. `message` is absent where that ends by itself. */
  | { kind: "none"; message?: string | undefined };

export async function needOf(context: NodeContext, networkID: number, node: Node, caller: Caller): Promise<RouteNeed> {
  const { providerID, podCIDRs } = node.spec;
  const [destination, server] = [ipv4PodRange(node), serverIDIn(providerID)];
  if (!providerID) return { kind: "none" };
  if (robotNumberIn(providerID) !== undefined)
    return { kind: "none", message: "Hetzner cannot route to a dedicated server. Let the CNI tunnel Pod traffic." };
  if (!destination) {
    const message = podCIDRs?.length
      ? "The Node has no IPv4 Pod range, and Hetzner routes nothing else."
      : "The Node has no Pod range. Turn on node IPAM here or in kube-controller-manager, or turn routes off.";
    return { kind: "none", message };
  }
  const found = await context.servers.find(node, caller);
  if (found.kind === "cloud") {
    const { id } = found.server;
    const gateway = privateIP(found.server, networkID);
    if (gateway) return { kind: "route", route: { destination, gateway, server: id } };
    return {
      kind: "lost",
      destination,
      server: id,
      message: `Server ${id} is not attached to network ${networkID}. Attach it.`,
    };
  }
  if (found.kind === "missing" && server !== undefined && (await isServerGone(context, node, caller)))
    return { kind: "lost", destination, server, message: serverGoneMessage(node) };
  return { kind: "none", message: "message" in found ? found.message : undefined };
}
