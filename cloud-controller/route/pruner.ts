/**
 * Decides which routes may go. A Node that is merely missing proves nothing: after a restore of etcd, its server still
 * runs its Pods. So a route of the cluster's goes only when its server is gone or has another address, its Node was
 * seen being deleted or has another range, or another Node needs the range.
 */
import { privateIP, providerIDOf, serverIDIn } from "../../hetzner/addresses.ts";
import type { Caller } from "../../hetzner/budget.ts";
import { carries } from "../../hetzner/ownership.ts";
import type { Route } from "../../hetzner/wire.ts";
import { RecentMap } from "../../lib/recent-map.ts";
import type { KubeObject } from "../../runtime/index.ts";
import type { NodeContext } from "../context.ts";
import type { Failure } from "../failures.ts";
import { ipv4PodRange, type Node } from "../nodes.ts";
import { CLUSTER_SUBJECT } from "../telemetry/index.ts";
import type { OwnRoute } from "./ledger.ts";
import { needOf } from "./need.ts";
import { describeRoute, inPodRange, type RouteSettings } from "./ownership.ts";
import type { RouteTable } from "./table.ts";

export class RoutePruner {
  readonly #context: NodeContext;
  readonly #settings: RouteSettings;
  readonly #table: RouteTable;
  /** The last Node that had each Pod range, and its server if the Node was seen being deleted. */
  readonly #departed = new RecentMap<string, { node: KubeObject; deletedFrom: number | undefined }>(5000);

  constructor(context: NodeContext, settings: RouteSettings, table: RouteTable) {
    this.#context = context;
    this.#settings = settings;
    this.#table = table;
  }

  noteDeparture(node: Node, deleted: boolean): void {
    const range = ipv4PodRange(node);
    const {
      apiVersion,
      kind,
      metadata: { name, uid },
    } = node;
    const deletedFrom = deleted ? serverIDIn(node.spec.providerID) : undefined;
    if (range) this.#departed.set(range, { node: { apiVersion, kind, metadata: { name, uid } }, deletedFrom });
  }

  /** Removes every stale route, whatever happens to the others. Resolves to the time after which one is due again. */
  async pruneAll(caller: Caller): Promise<number> {
    const errors: unknown[] = [];
    let waitMs = Infinity;
    for (const route of this.#table.routes) {
      const failure = await this.prune(route, { inTheWay: false }, caller).catch((error) => void errors.push(error));
      caller.signal.throwIfAborted();
      waitMs = Math.min(waitMs, failure?.waitMs ?? Infinity);
    }
    await this.#table.forgetAbsent(caller.signal);
    if (errors.length > 0) throw errors[0];
    return waitMs;
  }

  /** Removes the route if it is stale. `inTheWay` says that a Node's own route cannot be made beside it. */
  async prune(route: Route, { inTheWay }: { inTheWay: boolean }, caller: Caller): Promise<Failure | undefined> {
    const standing = this.#table.unremovable(route);
    if (standing || !(await this.#isStale(route, inTheWay, caller))) return standing;
    const failure = await this.#table.remove(route, { ...caller, subject: this.#subjectOf(route) });
    if (failure) this.#context.events.warning(this.#subjectOf(route), "FailedToDeleteRoute", failure.message);
    return failure;
  }

  async #isStale(route: Route, inTheWay: boolean, caller: Caller): Promise<boolean> {
    const table = this.#table;
    const recorded = table.ownAs(route);
    const mayBeOwn = inPodRange(route.destination, this.#settings.podCIDRs) && (inTheWay || !table.isComplete);
    if (!recorded && !mayBeOwn) return false;
    let mayBeNeeded = false;
    for (const node of this.#context.nodes.byIndex("podRange", route.destination)) {
      const need = await needOf(this.#context, this.#settings.networkID, node, caller);
      if (need.kind === "route" && need.route.gateway === route.gateway) return false;
      mayBeNeeded ||= need.kind === "none" && !inTheWay;
    }
    if (recorded && (await this.#hasLostItsServer(recorded, caller))) return true;
    if (mayBeNeeded) return false;
    const server = recorded?.server ?? (await table.holderOf(route, caller));
    if (server === undefined) return true;
    if (!recorded && !this.#isOwnAddress(server, route.gateway)) return false;
    if (inTheWay || this.#isGivenUp(route, server)) return true;
    const message = `No Node has the range of the route ${describeRoute(route)}, but none was seen being deleted, as after a restore of etcd. The route stays until server ${server} is gone or a Node needs the range. Restart that server's kubelet if it should be a Node.`;
    this.#context.events.warning(this.#subjectOf(route), "RouteKept", message);
    return false;
  }

  async #hasLostItsServer({ server, gateway }: OwnRoute, caller: Caller): Promise<boolean> {
    const { servers, nodes } = this.#context;
    if (server === undefined) return true;
    const providerID = providerIDOf({ id: server });
    const found = await servers.withProviderID(providerID, caller);
    if (found.kind === "cloud") return privateIP(found.server, this.#settings.networkID) !== gateway;
    return found.kind === "missing" && (await servers.absenceOf(providerID, () => nodes.list(), caller)) === "gone";
  }

  #isOwnAddress(id: number, address: string): boolean {
    const { project, labels, nodes, mode } = this.#context;
    const server = project.servers.get(id);
    if (!server || privateIP(server, this.#settings.networkID) !== address) return false;
    return mode === "hosted"
      ? carries(server, labels)
      : nodes.keysByIndex("providerID", providerIDOf(server)).length > 0;
  }

  /** Whether the server's Node was deleted, or has another range now. */
  #isGivenUp({ destination }: Route, server: number): boolean {
    if (this.#departed.get(destination)?.deletedFrom === server) return true;
    return this.#context.nodes.byIndex("providerID", providerIDOf({ id: server })).some(ipv4PodRange);
  }

  #subjectOf({ destination }: Route): KubeObject {
    return (
      this.#context.nodes.byIndex("podRange", destination)[0] ??
      this.#departed.get(destination)?.node ??
      CLUSTER_SUBJECT
    );
  }
}
