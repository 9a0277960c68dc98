import type { Route } from "../../hetzner/wire.ts";

/** A route that is the cluster's own. It stays so when a stranger's server inherits the gateway's address. */
export interface OwnRoute extends Route {
  /** The ID of the server that it was made for. Absent where that server was gone before the route was recorded. */
  readonly server?: number | undefined;
}

/** Routes carry no labels, so this says which are the cluster's. A route is written here before it is made. */
export interface RouteLedger {
  /** Undefined while there is no lasting record, so that an earlier process may have made routes that are not in it. */
  stored(): readonly OwnRoute[] | undefined;
  store(routes: readonly OwnRoute[], signal: AbortSignal): Promise<void>;
}
