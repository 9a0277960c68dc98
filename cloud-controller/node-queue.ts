import { providerIDOf } from "../hetzner/addresses.ts";
import { HetznerError } from "../hetzner/errors.ts";
import { LABEL } from "../hetzner/ownership.ts";
import { mayBeSameHost, shortHostName } from "../lib/host-name.ts";
import { Controller, type ControllerOptions, isConflict, type ReconcileResult } from "../runtime/index.ts";
import type { WorkloadContext } from "./context.ts";
import { Failures } from "./failures.ts";
import { type Node, nodes as nodeResource } from "./nodes.ts";

export type Requeue = ReconcileResult | void;
type Reconcile = (key: string, signal: AbortSignal) => Promise<Requeue>;

const BACKOFF = { baseMs: 500, maxMs: 60_000 };

/** A controller that waits quietly when Hetzner's error says for how long. */
export function newController(
  { clock, logger, registry }: WorkloadContext,
  options: Omit<ControllerOptions, "clock" | "logger" | "registry">,
): Controller {
  const reconcile = (key: string, signal: AbortSignal): Promise<Requeue> =>
    options.reconcile(key, signal).catch((error: unknown) => {
      if (!(error instanceof HetznerError) || error.retryAfterMs === undefined) throw error;
      logger.debug({ controller: options.name, key, err: error }, "Waiting for Hetzner");
      return { requeueAfterMs: Math.max(1000, error.retryAfterMs) };
    });
  return new Controller({ backoff: BACKOFF, ...options, clock, logger, registry, reconcile });
}

/** A queue runs a key at each event, even while it backs off. This makes the key wait out its back-off first. */
export function holdingBackoff({ clock }: WorkloadContext, reconcile: Reconcile): Reconcile {
  const failures = new Failures(clock);
  return async (key, signal) => {
    const standing = failures.standing(key);
    if (standing) return { requeueAfterMs: standing.waitMs };
    try {
      const result = await reconcile(key, signal);
      failures.forget(key);
      return result;
    } catch (error) {
      // After a conflict, the event that brings the newer object is the right moment to try again.
      if (!isConflict(error)) failures.record(key, BACKOFF);
      throw error;
    }
  };
}

export interface NodeQueue {
  name: string;
  /** Whether an update is worth a reconcile. New Nodes, and changes of their Cloud servers, always are. */
  differs(before: Node, after: Node): boolean;
  reconcile(node: Node, signal: AbortSignal): Promise<Requeue>;
  /** Subscribes to whatever else wakes a Node, and returns a function that ends the subscription. */
  watch?(wake: (name: string) => void): () => void;
  resyncMs?: number;
  concurrency?: number;
}

/** Reconciles each Node by itself until the signal aborts. */
export async function runPerNode(context: WorkloadContext, queue: NodeQueue, signal: AbortSignal): Promise<void> {
  const { nodes, project } = context;
  const controller = newController(context, {
    name: queue.name,
    concurrency: queue.concurrency ?? 4,
    resync: { periodMs: queue.resyncMs ?? 5 * 60_000, keys: () => nodes.keys() },
    reconcile: holdingBackoff(context, async (name, reconcileSignal) => {
      const node = nodes.get(name);
      if (!node) return undefined;
      return nodes.current ? queue.reconcile(node, reconcileSignal) : { requeueAfterMs: 5000 };
    }),
  });
  const subscriptions = [
    nodes.onChange(({ type, key, object, previous }) => {
      if (type === "added" || (type === "updated" && previous && queue.differs(previous, object))) {
        controller.enqueue(key);
      }
    }),
    project.subscribe((event) => {
      if (event.type !== "changed" || event.kind !== "server") return;
      const { resource: server } = event;
      const namesakes = [server.name, server.labels[LABEL.owner] ?? server.name].flatMap((name) =>
        nodes.keysByIndex("host", shortHostName(name)).filter((each) => mayBeSameHost(each, name)),
      );
      for (const name of [...namesakes, ...nodes.keysByIndex("providerID", providerIDOf(server))])
        controller.enqueue(name);
    }),
    queue.watch?.((name) => controller.enqueue(name)),
  ];
  await controller.run(signal);
  for (const unsubscribe of subscriptions) unsubscribe?.();
}

/** Patches a Node, and fails if it has changed since it was cached. */
export function patchNode(
  context: WorkloadContext,
  { metadata }: Node,
  patch: { labels?: Record<string, string>; spec?: object; status?: object },
  signal: AbortSignal,
): Promise<Node> {
  const { labels, spec, status } = patch;
  const body = { metadata: { resourceVersion: metadata.resourceVersion, labels }, spec, status };
  const options = { signal, subresource: status && "status" };
  return context.nodes.track(metadata.name, context.kube.mergePatch(nodeResource, metadata, body, options));
}
