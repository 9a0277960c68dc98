import { isDeepStrictEqual } from "node:util";
import { privateIP, providerIDOf } from "../../hetzner/addresses.ts";
import type { Caller } from "../../hetzner/budget.ts";
import { HetznerError } from "../../hetzner/errors.ts";
import { LABEL } from "../../hetzner/ownership.ts";
import type { NodeContext, NodeServer, ServerLookup } from "../context.ts";
import { patchNode, type Requeue, runPerNode } from "../node-queue.ts";
import { hasTaint, type Node, type NodeAddress, PROVIDED_NODE_IP, UNINITIALIZED_TAINT } from "../nodes.ts";
import { type AddressFamily, addressesOf, preferProvided } from "./addresses.ts";
import { labelsOf, type ZoneLabel } from "./labels.ts";

export interface NodeSettings {
  addressFamily: AddressFamily;
  zoneLabel: Record<NodeServer["kind"], ZoneLabel>;
  /** Whether a dedicated server keeps the InternalIPs that its kubelet reports. */
  forwardInternalIPs: boolean;
  refreshMs?: number;
}

/** Initialises new Nodes, and keeps the addresses of the others up to date. */
export function runNodeController(context: NodeContext, settings: NodeSettings, signal: AbortSignal): Promise<void> {
  const inputs = (node: Node): unknown[] => [
    isNew(node) && node.status.addresses,
    node.spec.providerID,
    node.metadata.annotations,
  ];
  return runPerNode(
    context,
    {
      name: "cloud-node",
      resyncMs: settings.refreshMs,
      differs: (before, after) => !isDeepStrictEqual(inputs(before), inputs(after)),
      reconcile: (node, reconcileSignal) =>
        (isNew(node) ? initialize : refresh)({ context, settings, node, signal: reconcileSignal }),
    },
    signal,
  );
}

interface Scope {
  context: NodeContext;
  settings: NodeSettings;
  node: Node;
  signal: AbortSignal;
}

function isNew(node: Node): boolean {
  return hasTaint(node, UNINITIALIZED_TAINT);
}

async function initialize(scope: Scope): Promise<Requeue> {
  const { context, settings, node, signal } = scope;
  const found = await lookUp(scope, context.caller("create", signal));
  // The boot is being followed, and the server's next change wakes the Node.
  if (!found) return { requeueAfterMs: 10_000 };
  if (found.kind === "missing" || found.kind === "refused") {
    context.events.warning(node, "InstanceLookupFailed", found.message);
    return { requeueAfterMs: retryDelayMs(node) };
  }
  const addresses = addressesFor(scope, found);
  if (!addresses) return { requeueAfterMs: 60_000 };

  // Addresses go first, so that nothing is scheduled on a Node that lacks them.
  const current = await setAddresses(scope, addresses);
  const providerID = found.kind === "cloud" ? providerIDOf(found.server) : `hrobot://${found.server.server_number}`;
  const taints = current.spec.taints?.filter(({ key }) => key !== UNINITIALIZED_TAINT);
  const labels = labelsOf(found, settings.zoneLabel[found.kind], current.metadata.labels);
  const spec = { providerID: node.spec.providerID || providerID, taints };
  await patchNode(context, current, { labels, spec }, signal);
  context.events.normal(node, "Synced", `Initialized as ${spec.providerID}.`);
  context.logger.info({ node: node.metadata.name, providerID: spec.providerID }, "Initialized a Node");
}

async function refresh(scope: Scope): Promise<Requeue> {
  const { context, node, signal } = scope;
  // Such a kubelet runs without a cloud provider, and sets the addresses itself.
  if (!node.spec.providerID) return;
  const found = await context.servers.find(node, context.caller("background", signal));
  const addresses = "server" in found && addressesFor(scope, found);
  if (addresses) await setAddresses(scope, addresses);
}

/** Undefined while the cache still shows the server as it was before it joined the network. */
async function lookUp({ context, node }: Scope, caller: Caller): Promise<ServerLookup | undefined> {
  const { servers, project, networkID, events } = context;
  const found = await servers.findAfresh(node, caller).catch((error: unknown) => {
    const lasting = error instanceof HetznerError && error.code !== "budget_exhausted" && !caller.signal.aborted;
    if (lasting) events.warning(node, "InstanceLookupFailed", error.message);
    throw error;
  });
  if (found.kind !== "cloud" || networkID === undefined || privateIP(found.server, networkID)) return found;
  if (context.mode === "hosted" && found.server.labels[LABEL.ownerKey]) {
    return found.server.status === "running" ? found : undefined;
  }
  await project.servers.read(found.server.id, caller);
  return servers.find(node, caller);
}

/** A Node that has matched nothing for long is unlikely to, and each try may cost a list. */
function retryDelayMs({ metadata }: Node): number {
  const ageMs = Date.now() - Date.parse(metadata.creationTimestamp ?? "") || 0;
  return Math.min(Math.max(ageMs / 2, 10_000), 5 * 60_000);
}

function addressesFor({ context, settings, node }: Scope, found: NodeServer): NodeAddress[] | undefined {
  const internal = node.status.addresses?.filter(({ type }) => type === "InternalIP") ?? [];
  const reported = settings.forwardInternalIPs ? internal.map(({ address }) => address) : [];
  const all = addressesOf(found, { family: settings.addressFamily, networkID: context.networkID, reported });
  const addresses = preferProvided(all, node.metadata.annotations?.[PROVIDED_NODE_IP]);
  if (addresses) return addresses;
  const known = all.flatMap(({ type, address }) => (type === "Hostname" ? [] : address)).join(", ") || "none";
  const message = `The kubelet's --node-ip is not among the server's addresses (${known}). Correct it, or check the configured network and address family.`;
  context.events.warning(node, "InvalidNodeIP", message);
  return undefined;
}

async function setAddresses({ context, node, signal }: Scope, addresses: NodeAddress[]): Promise<Node> {
  if (isDeepStrictEqual(node.status.addresses, addresses)) return node;
  return patchNode(context, node, { status: { addresses } }, signal);
}
