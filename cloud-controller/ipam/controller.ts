import type { WorkloadContext } from "../context.ts";
import { holdingBackoff, newController, patchNode, type Requeue } from "../node-queue.ts";
import { Allocator, type IPAMSettings } from "./allocator.ts";

/** Gives each Node that has no Pod range one block of each of the cluster's. */
export async function runIPAMController(
  context: WorkloadContext,
  settings: IPAMSettings,
  signal: AbortSignal,
): Promise<void> {
  const { nodes, events } = context;
  const allocator = new Allocator(settings);
  const reconcile = async (name: string, reconcileSignal: AbortSignal): Promise<Requeue> => {
    const node = nodes.get(name);
    if (!node || node.spec.podCIDRs?.length) return undefined;
    // A cache that has fallen behind does not know every block that is taken.
    if (!nodes.current) return { requeueAfterMs: 5000 };
    const podCIDRs = allocator.allocate(name);
    if (!podCIDRs) {
      const message = `No block is left in ${settings.podCIDRs.join(", ")}. Remove a Node, or widen the Pod range.`;
      events.warning(node, "CIDRNotAvailable", message);
      return { requeueAfterMs: 15_000 };
    }
    await patchNode(context, node, { spec: { podCIDR: podCIDRs[0], podCIDRs } }, reconcileSignal);
    return undefined;
  };
  const controller = newController(context, { name: "node-ipam", reconcile: holdingBackoff(context, reconcile) });
  // This replays the cache, so every block is marked before the first is handed out.
  const unsubscribe = nodes.onChange(({ type, key, object, previous }) => {
    if (type === "deleted") return allocator.release(key);
    // A restore of etcd can take a Node back to before it had a range.
    if (!object.spec.podCIDRs?.length && (!previous || previous.spec.podCIDRs?.length)) controller.enqueue(key);
    for (const range of object.spec.podCIDRs?.length ? allocator.occupy(key, object.spec.podCIDRs) : []) {
      const message = `The Node's range ${range} is wider than the cluster's, so other Nodes get parts of it. Delete the Node, and let it register again.`;
      events.warning(object, "ClusterCIDRMisconfigured", message);
    }
  });
  await controller.run(signal);
  unsubscribe();
}
