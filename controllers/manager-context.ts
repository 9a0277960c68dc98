import type { Clock, EventRecorder, KubeClient, Logger, Registry } from "../runtime/index.ts";

export interface ControllerSettings {
  /** All namespaces when absent. */
  namespace?: string;
  /** A valid label value, when present. */
  watchFilter?: string;
  syncPeriodMs: number;
  clusterConcurrency: number;
  machineConcurrency: number;
  poolConcurrency: number;
  featureGates: { MachinePool: boolean };
  orphanCollector: "disabled" | "observe" | "enabled";
  disableCSRApproval: boolean;
  /** Hetzner's own addresses when absent. */
  hcloudEndpoint?: string;
  robotEndpoint?: string;
  /** Real time allowed for one request. */
  hetznerDeadlineMs: number;
  kubeDeadlineMs: number;
  /** The manager's own namespace. */
  leaderElectNamespace: string;
  version: string;
}

/** What the manager gives its controllers once it leads. */
export interface ManagerContext {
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
  options: ControllerSettings;
}
