import { robotNumberIn, serverIDIn } from "../hetzner/addresses.ts";
import type { Caller } from "../hetzner/budget.ts";
import type { NodeContext } from "./context.ts";
import type { Node } from "./nodes.ts";

/** What a person must do about a Node that outlives its server, as when a new server has taken over its name. */
export function serverGoneMessage({ spec: { providerID } }: Node): string {
  const server = serverIDIn(providerID) ?? robotNumberIn(providerID);
  return `Server ${server} no longer exists, and a Node's provider ID cannot change. Delete the Node. If a new server runs its kubelet, restart that, so that it registers again.`;
}

/** For a Node whose server `find` has missed: whether that server is proven gone. Why it cannot be proven is an event. */
export async function isServerGone(
  { servers, nodes, events }: NodeContext,
  node: Node,
  caller: Caller,
): Promise<boolean> {
  if (!node.spec.providerID) return false;
  const absence = await servers.absenceOf(node.spec.providerID, () => nodes.list(), caller);
  if (absence === "unproven") {
    const message =
      "The Node is kept: the credentials show no Node's server at all, so they may be for another project or account. Check them, or delete the Node yourself.";
    events.warning(node, "AbsenceNotProven", message);
  }
  return absence === "gone";
}

/** Tells a Ready Node that its server is gone. Nothing deletes such a Node, because some kubelet still reports for it. */
export async function warnIfServerGone(context: NodeContext, node: Node, caller: Caller): Promise<void> {
  if (await isServerGone(context, node, caller)) context.events.warning(node, "ServerGone", serverGoneMessage(node));
}
