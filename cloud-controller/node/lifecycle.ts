import { robotNumberIn } from "../../hetzner/addresses.ts";
import type { Caller } from "../../hetzner/budget.ts";
import { RecentMap } from "../../lib/recent-map.ts";
import type { NodeContext, NodeServer } from "../context.ts";
import { patchNode, type Requeue, runPerNode } from "../node-queue.ts";
import { hasTaint, isReady, type Node, nodes, SHUTDOWN_TAINT } from "../nodes.ts";

/** Looking again costs no request for a Cloud server: the inventory notices a stop or a deletion. */
const RECHECK_MS = 60_000;
const REPROBE_MS = 30 * 60_000;

/** Taints the Nodes of stopped servers, and deletes those whose server is proven gone. A Ready Node is never deleted. */
export function runNodeLifecycleController(context: NodeContext, signal: AbortSignal): Promise<void> {
  const lifecycle = new Lifecycle(context);
  const state = (node: Node): string => `${isReady(node)} ${hasTaint(node, SHUTDOWN_TAINT)} ${node.spec.providerID}`;
  return runPerNode(
    context,
    {
      name: "cloud-node-lifecycle",
      differs: (before, after) => state(before) !== state(after),
      reconcile: (node, reconcileSignal) => lifecycle.reconcile(node, reconcileSignal),
    },
    signal,
  );
}

class Lifecycle {
  readonly #context: NodeContext;
  /** When a direct read showed a server that the lists leave out, by provider ID. */
  readonly #seenAtMs = new RecentMap<string, number>(5000);

  constructor(context: NodeContext) {
    this.#context = context;
  }

  async reconcile(node: Node, signal: AbortSignal): Promise<Requeue> {
    if (isReady(node)) return this.#setShutdown(node, false, signal);
    const { servers } = this.#context;
    const caller = this.#context.caller("watch", signal);
    const found = await servers.find(node, caller);
    if (found.kind === "missing") {
      if (await this.#isGone(node, caller)) await this.#delete(node, "its server no longer exists", signal);
    } else if (found.kind !== "refused") {
      if (this.#isSuperseded(node, found)) await this.#delete(node, "its server is now another Node", signal);
      else await this.#setShutdown(node, await servers.isOff(found), signal);
    }
    return { requeueAfterMs: RECHECK_MS };
  }

  async #isGone(node: Node, caller: Caller): Promise<boolean> {
    const { servers, clock, events } = this.#context;
    const { providerID } = node.spec;
    if (!providerID || clock.now() - (this.#seenAtMs.get(providerID) ?? -Infinity) < REPROBE_MS) return false;
    if (!(await servers.canProveAbsence(node, () => this.#context.nodes.list(), caller))) {
      const message =
        "The Node is kept: the credentials show no Node's server at all, so they may be for another project or account. Check them, or delete the Node yourself.";
      events.warning(node, "AbsenceNotProven", message);
      return false;
    }
    if (await servers.isGone(node, caller)) return true;
    this.#seenAtMs.set(providerID, clock.now());
    return false;
  }

  /** A dedicated server keeps its number when it is installed anew under another name. */
  #isSuperseded(node: Node, { kind, server }: NodeServer): boolean {
    if (kind !== "robot" || server.server_name === node.metadata.name) return false;
    const successor = this.#context.nodes.get(server.server_name);
    return !!successor && isReady(successor) && robotNumberIn(successor.spec.providerID) === server.server_number;
  }

  async #delete(node: Node, why: string, signal: AbortSignal): Promise<void> {
    const { kube, events, logger } = this.#context;
    const latest = this.#context.nodes.get(node.metadata.name);
    if (!latest || isReady(latest) || latest.metadata.deletionTimestamp) return;
    if (!(await kube.delete(nodes, node.metadata, { signal }))) return;
    events.normal(node, "DeletingNode", `Deleted the Node, because ${why}.`);
    logger.info({ node: node.metadata.name, providerID: node.spec.providerID }, `Deleted a Node, because ${why}`);
  }

  async #setShutdown(node: Node, off: boolean, signal: AbortSignal): Promise<void> {
    if (hasTaint(node, SHUTDOWN_TAINT) === off) return;
    const others = node.spec.taints?.filter(({ key }) => key !== SHUTDOWN_TAINT) ?? [];
    const taints = off ? [...others, { key: SHUTDOWN_TAINT, effect: "NoSchedule" }] : others;
    await patchNode(this.#context, node, { spec: { taints } }, signal);
  }
}
