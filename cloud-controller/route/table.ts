import type { Caller } from "../../hetzner/budget.ts";
import { hasCode, HetznerError } from "../../hetzner/errors.ts";
import type { Route } from "../../hetzner/wire.ts";
import { backoffDelayMs } from "../../lib/backoff.ts";
import { overlap, parseRange } from "../../lib/ip-range.ts";
import type { WorkloadContext } from "../context.ts";
import { addRoute, deleteRoute, describeRoute, inPodRange, liveGateways } from "./ownership.ts";

const FOREIGN_MAX_AGE_MS = 15 * 60_000;
const REFUSAL_BACKOFF = { baseMs: 30_000, maxMs: 10 * 60_000 };

export interface Claims {
  /** The gateway for each Pod range of a Node. Undefined where the Node's server is unknown: its route is left alone. */
  gateways: ReadonlyMap<string, string | undefined>;
  /** The private addresses of the cluster's servers. */
  ownAddresses: ReadonlySet<string>;
}

/** One cluster's part of a network's routes. */
export class RouteTable {
  readonly #context: WorkloadContext;
  readonly #networkID: number;
  readonly #podCIDRs: readonly string[];
  /** Routes seen leading to a server of ours. They stay ours when a stranger's server inherits the address. */
  #own = new Set<string>();
  #foreign = { routes: new Set<string>(), atMs: -Infinity };
  /** By route, or under `full` for all of them. */
  readonly #refusals = new Map<string, { message: string; count: number; untilMs: number }>();

  constructor(context: WorkloadContext, networkID: number, podCIDRs: readonly string[]) {
    this.#context = context;
    this.#networkID = networkID;
    this.#podCIDRs = podCIDRs;
  }

  has(route: Route): boolean {
    return this.#routes.some((each) => describeRoute(each) === describeRoute(route));
  }

  /** Removes this cluster's routes that no Node needs, or that lead to the wrong server. */
  async prune({ gateways, ownAddresses }: Claims, caller: Caller): Promise<void> {
    const { project, logger } = this.#context;
    const inRange = this.#routes.filter(({ destination }) => inPodRange(destination, this.#podCIDRs));
    const isOwn = (route: Route): boolean => ownAddresses.has(route.gateway) || this.#own.has(describeRoute(route));
    this.#own = new Set(inRange.filter(isOwn).map(describeRoute));
    const wanted = new Set([...gateways].map(([destination, gateway = ""]) => describeRoute({ destination, gateway })));
    for (const key of this.#refusals.keys()) if (key !== "full" && !wanted.has(key)) this.#refusals.delete(key);

    const unneeded = inRange.filter(
      ({ destination, gateway }) => !gateways.has(destination) || (gateways.get(destination) ?? gateway) !== gateway,
    );
    const deadEnds = await this.#deadEnds(
      unneeded.filter((route) => !isOwn(route)),
      caller,
    );
    for (const route of [...unneeded.filter(isOwn), ...deadEnds]) {
      await deleteRoute(project, this.#networkID, route, caller);
      logger.info({ network: this.#networkID, ...route }, "Removed a route");
      this.#refusals.clear();
    }
  }

  /** Resolves to the reason if the route cannot be had. What may pass by itself is thrown. */
  async ensure(route: Route, caller: Caller): Promise<string | undefined> {
    const { project, clock, logger } = this.#context;
    if (this.has(route)) return undefined;
    const range = parseRange(route.destination);
    const clash = this.#routes.find(
      (each) => each.destination !== "0.0.0.0/0" && overlap(parseRange(each.destination), range),
    );
    if (clash) {
      return `The route ${describeRoute(clash)} is in the way. Remove it if it is stale, or give each cluster in the network a Pod range of its own.`;
    }
    const key = describeRoute(route);
    const standing = [key, "full"]
      .map((each) => this.#refusals.get(each))
      .find((each) => each && clock.now() < each.untilMs);
    if (standing) return standing.message;
    try {
      await addRoute(project, this.#networkID, route, caller);
    } catch (error) {
      // A failure reads the network again, which shows whether the route is there after all.
      if (!this.has(route)) return this.#refused(key, error);
    }
    this.#own.add(key);
    logger.info({ network: this.#networkID, ...route }, "Added a route");
    return undefined;
  }

  get #routes(): readonly Route[] {
    return this.#context.project.networks.get(this.#networkID)?.routes ?? [];
  }

  #refused(route: string, error: unknown): string {
    const full = hasCode(error, "resource_limit_exceeded");
    if (!(error instanceof HetznerError) || !(full || hasCode(error, "invalid_input", "action_failed"))) throw error;
    const key = full ? "full" : route;
    const count = (this.#refusals.get(key)?.count ?? 0) + 1;
    const fix = full
      ? "Remove routes or Nodes, or let the CNI tunnel Pod traffic."
      : "The Pod range must be private and overlap no subnet.";
    const message = `${error.message} ${fix}`;
    this.#refusals.set(key, {
      message,
      count,
      untilMs: this.#context.clock.now() + backoffDelayMs(REFUSAL_BACKOFF, count),
    });
    return message;
  }

  /** Those of `routes` that lead to no server. The rest are a stranger's, which is remembered for a while. */
  async #deadEnds(routes: Route[], caller: Caller): Promise<Route[]> {
    const { project, clock } = this.#context;
    const fresh = clock.now() - this.#foreign.atMs < FOREIGN_MAX_AGE_MS;
    if (routes.every((route) => fresh && this.#foreign.routes.has(describeRoute(route)))) return [];
    const live = await liveGateways(project, this.#networkID, caller);
    const foreign = routes.filter(({ gateway }) => live.has(gateway));
    this.#foreign = { routes: new Set(foreign.map(describeRoute)), atMs: clock.now() };
    return routes.filter(({ gateway }) => !live.has(gateway));
  }
}
