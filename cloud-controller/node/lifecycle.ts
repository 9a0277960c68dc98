import { robotNumberIn } from "../../hetzner/addresses.ts";
import { mayBeSameHost, shortHostName } from "../../lib/host-name.ts";
import type { NodeContext, ServerLookup } from "../context.ts";
import { patchNode, type Requeue, runPerNode } from "../node-queue.ts";
import { hasTaint, isReady, type Node, nodes, SHUTDOWN_TAINT } from "../nodes.ts";
import { isServerGone, warnIfServerGone } from "../server-absence.ts";

/** Looking again costs no request for a Cloud server: the inventory notices a stop or a deletion. */
const RECHECK_MS = 60_000;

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

  constructor(context: NodeContext) {
    this.#context = context;
  }

  async reconcile(node: Node, signal: AbortSignal): Promise<Requeue> {
    const { servers } = this.#context;
    const caller = this.#context.caller("watch", signal);
    if (isReady(node)) {
      await this.#setShutdown(node, false, signal);
      const isMissing = node.spec.providerID && (await servers.find(node, caller)).kind === "missing";
      return isMissing ? warnIfServerGone(this.#context, node, caller) : undefined;
    }
    const found = await servers.find(node, caller);
    if (found.kind === "missing") {
      if (await isServerGone(this.#context, node, caller))
        await this.#delete(node, "its server no longer exists", signal);
    } else if (this.#isSuperseded(node, found) && this.#isSuperseded(node, await servers.findAfresh(node, caller))) {
      await this.#delete(node, "its server is now another Node", signal);
    } else if (found.kind !== "refused") await this.#setShutdown(node, await servers.isOff(found), signal);
    return { requeueAfterMs: RECHECK_MS };
  }

  /** A dedicated server keeps its number when it is installed anew under another name. */
  #isSuperseded(node: Node, found: ServerLookup): boolean {
    if (found.kind !== "robot") return false;
    const { server_name: name, server_number: number } = found.server;
    const isSuccessor = (other: Node): boolean =>
      isReady(other) && mayBeSameHost(other.metadata.name, name) && robotNumberIn(other.spec.providerID) === number;
    return (
      !mayBeSameHost(node.metadata.name, name) &&
      this.#context.nodes.byIndex("host", shortHostName(name)).some(isSuccessor)
    );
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
