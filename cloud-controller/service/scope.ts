import type { Caller } from "../../hetzner/budget.ts";
import type { Serial } from "../../lib/serial.ts";
import type { Informer } from "../../runtime/index.ts";
import type { WorkloadContext } from "../context.ts";
import type { Service } from "./services.ts";
import type { ServiceSettings } from "./settings.ts";
import type { Waits } from "./waits.ts";

/** What all of a cluster's Services share. */
export interface ClusterScope extends WorkloadContext {
  readonly settings: ServiceSettings;
  /** Indexed by `uid`. */
  readonly services: Informer<Service>;
  /** Creates take turns, so that the bound on load balancers holds. */
  readonly creates: Serial<"load balancer">;
}

/** One reconcile, of a Service that may be gone. */
export interface UIDScope extends ClusterScope {
  readonly uid: string;
  readonly call: Caller;
  readonly waits: Waits;
  /** An event on the Service, or a log line once it is gone. */
  warn(reason: string, message: string): void;
}

export interface ServiceScope extends UIDScope {
  readonly service: Service;
}
