import type { Clock } from "../lib/clock.ts";
import { EventRecorder } from "./event-recorder.ts";
import { KubeClient } from "./kube-client.ts";
import type { Logger } from "./logger.ts";
import { Registry } from "./metrics.ts";

/** What a process gives its controllers once it leads. */
export interface LeaderContext {
  /** Its writes stop when `mayWrite` turns false. */
  kube: KubeClient;
  clock: Clock;
  logger: Logger;
  registry: Registry;
  events: EventRecorder;
  /**
   * False as soon as the lease may have passed on. Ask just before any write that does not go through `kube`:
   * in a process that was frozen, it turns false before any timer can abort a signal.
   */
  mayWrite: () => boolean;
}
