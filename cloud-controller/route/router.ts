import type { Caller } from "../../hetzner/budget.ts";
import { timestamp } from "../../lib/clock.ts";
import { RecentMap } from "../../lib/recent-map.ts";
import { isNotFound } from "../../runtime/index.ts";
import type { NodeContext } from "../context.ts";
import type { Failure } from "../failures.ts";
import type { Requeue } from "../node-queue.ts";
import { conditionOf, type Node, nodes as nodeResource } from "../nodes.ts";
import type { OwnRoute } from "./ledger.ts";
import { needOf, type RouteNeed } from "./need.ts";
import { describeRoute, inPodRange, type RouteSettings } from "./ownership.ts";
import type { RoutePruner } from "./pruner.ts";
import type { RouteTable } from "./table.ts";

const RECHECK_MS = 30_000;
/** A new Node gets its Pod range within this time, if anything hands them out. */
const ALLOCATION_MS = 30_000;

/** Gives one Node its route, and reports that in the condition NetworkUnavailable. */
export class NodeRouter {
  readonly #context: NodeContext;
  readonly #settings: RouteSettings;
  readonly #table: RouteTable;
  readonly #pruner: RoutePruner;
  readonly #skippedSinceMs = new RecentMap<string | undefined, number>(20_000);

  constructor(context: NodeContext, settings: RouteSettings, table: RouteTable, pruner: RoutePruner) {
    this.#context = context;
    this.#settings = settings;
    this.#table = table;
    this.#pruner = pruner;
  }

  async reconcile(node: Node, caller: Caller): Promise<Requeue> {
    const need = await needOf(this.#context, this.#settings.networkID, node, caller);
    if (need.kind === "none") return need.message ? this.#skip(node, need.message) : undefined;
    await this.#adoptFormerRoute(node, need.kind === "route" ? need.route : need, caller.signal);
    const failure =
      need.kind === "route" ? await this.#ensure(node, need.route, caller) : await this.#withdraw(need, caller);
    await this.#report(node, failure?.message, caller.signal);
    if (failure) return { requeueAfterMs: failure.waitMs };
    if (need.kind === "route") await this.#table.adopt(need.route, caller.signal);
  }

  #skip(node: Node, message: string): Requeue {
    const { clock, events } = this.#context;
    const sinceMs = this.#skippedSinceMs.get(node.metadata.uid) ?? clock.now();
    this.#skippedSinceMs.set(node.metadata.uid, sinceMs);
    const waitMs = sinceMs + ALLOCATION_MS - clock.now();
    if (waitMs > 0) return { requeueAfterMs: waitMs };
    events.warning(node, "RouteSkipped", `No route is made. ${message}`);
  }

  /**
   * The standalone controller has no record of the routes that it made before its start. A Node that counts as routed
   * still shows the address that its route was made with. A hosted cluster's Node could name anyone's address.
   */
  async #adoptFormerRoute(
    node: Node,
    { destination, server }: Omit<OwnRoute, "gateway">,
    signal: AbortSignal,
  ): Promise<void> {
    if (this.#context.mode === "hosted" || conditionOf(node, "NetworkUnavailable")?.status !== "False") return;
    const former = this.#table.routes.find((route) => route.destination === destination);
    const isNodes = node.status.addresses?.some(
      ({ type, address }) => type === "InternalIP" && address === former?.gateway,
    );
    if (former && isNodes && !this.#table.ownAs(former)) await this.#table.adopt({ ...former, server }, signal);
  }

  async #ensure(node: Node, route: OwnRoute, caller: Caller): Promise<Failure | undefined> {
    const outside = this.#checkRange(node, route);
    if (outside || this.#table.has(route)) return outside;
    for (const other of this.#table.overlapping(route.destination)) {
      const failure = await this.#pruner.prune(other, { inTheWay: true }, caller);
      if (failure) return failure;
      const message = `The route ${describeRoute(other)} is in the way. Remove it if it is stale, or give each cluster in the network a Pod range of its own.`;
      if (this.#table.has(other)) return { message, waitMs: RECHECK_MS };
    }
    return this.#table.add(route, { ...caller, subject: node });
  }

  /** A hosted cluster gets no new route outside its Pod range. One that it has keeps working when that range is edited. */
  #checkRange(node: Node, route: OwnRoute): Failure | undefined {
    const { podCIDRs } = this.#settings;
    if (inPodRange(route.destination, podCIDRs)) return undefined;
    const hosted = this.#context.mode === "hosted";
    const fix = hosted
      ? "Correct the Cluster's spec.clusterNetwork.pods."
      : "Its route will never be removed. Correct --cluster-cidr.";
    const message = `The Node's range ${route.destination} is outside the cluster's Pod range ${podCIDRs.join(", ")}. ${fix}`;
    if (hosted && !this.#table.has(route)) return { message, waitMs: RECHECK_MS };
    this.#context.events.warning(node, "ClusterCIDRMisconfigured", message);
    return undefined;
  }

  /** Whoever gets the server's address next would get the Node's Pod traffic too. */
  async #withdraw({ destination, message }: RouteNeed & { kind: "lost" }, caller: Caller): Promise<Failure> {
    const route = this.#table.routes.find((each) => each.destination === destination);
    if (route) await this.#pruner.prune(route, { inTheWay: false }, caller);
    const remains = route && this.#table.has(route) ? ` The route ${describeRoute(route)} leads elsewhere.` : "";
    return { message: message + remains, waitMs: RECHECK_MS };
  }

  async #report({ metadata }: Node, failure: string | undefined, signal: AbortSignal): Promise<void> {
    const { kube, nodes, events, clock } = this.#context;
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
}
