import { setTimeout as sleep } from "node:timers/promises";
import { leaseName } from "../../cmd/manager/start.ts";
import { leases } from "../../runtime/leader-election.ts";
import { type InProcessManager, startInProcessManager } from "../support/in-process-manager.ts";
import { writeKubeconfig } from "../support/kubeconfig.ts";
import { ApiProxy, type Interference } from "./api-proxy.ts";
import type { Site } from "./site.ts";

export interface ManagersOptions extends Site {
  /** Without an election there is no Lease that a busy machine could lose by accident. */
  elected: boolean;
  /** Flags beyond those that every seed has. */
  flags: readonly string[];
}

interface Replica {
  manager: InProcessManager;
  proxy: ApiProxy;
}

/** In real time. */
const LEASE_S = 12;
const FLAGS = [
  `--leader-elect-lease-duration=${LEASE_S}s`,
  "--leader-elect-renew-deadline=10s",
  // A resync would hide a wake-up that was missed.
  "--sync-period=240h",
];

/** Does for a seed's manager what a Deployment would: when the last replica has ended, another starts. */
export class Managers {
  /** Every replica that was ever started. */
  readonly all: InProcessManager[] = [];
  readonly #options: ManagersOptions;
  readonly #running = new Set<Replica>();
  #changes = Promise.resolve();
  #stopped = false;

  constructor(options: ManagersOptions) {
    this.#options = options;
  }

  /** Starts a replica if none runs. The Lease of a dead one is deleted, which saves waiting for it to lapse. */
  ensure(): Promise<void> {
    const { stage, namespace } = this.#options;
    return this.#inTurn(async () => {
      if (this.#running.size > 0 || this.#stopped) return;
      const lease = { namespace: stage.identity.namespace, name: leaseName({ namespace, watchFilter: undefined }) };
      if (this.#options.elected) await stage.whileUp(() => stage.kube.delete(leases, lease));
      await this.#start();
    });
  }

  /** No write leaves after this returns. */
  kill(): void {
    for (const { manager } of this.#running) void manager.kill();
  }

  /** Cuts the leader off from its Lease alone, and starts a rival. The leader must stop writing by itself. */
  async loseLease(): Promise<void> {
    await this.#changes;
    const end = this.interfere({ how: "refuse", plural: "leases" });
    await this.#inTurn(async () => (this.#stopped ? undefined : this.#start()));
    await this.#options.clock.slowDuring(sleep(LEASE_S * 1000));
    end();
  }

  /** Hits the replicas that run now, until the returned function is called. */
  interfere(interference: Interference): () => void {
    const ends = [...this.#running].map(({ proxy }) => proxy.interfere(interference));
    return () => ends.forEach((end) => end());
  }

  /** No replica starts during the restore, and those that run find the API server down. */
  duringRestore(restore: () => Promise<number>): Promise<void> {
    return this.#inTurn(async () => {
      const guard = (task: typeof restore, { proxy }: Replica): typeof restore => proxy.duringRestore.bind(proxy, task);
      await this.#running.values().reduce(guard, restore)();
    });
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#changes;
    await Promise.all(this.all.map((manager) => manager.kill()));
  }

  #inTurn(change: () => Promise<void>): Promise<void> {
    this.#changes = this.#changes.then(change).catch((error: unknown) => this.#options.fail(error));
    return this.#options.clock.slowDuring(this.#changes);
  }

  async #start(): Promise<void> {
    const { stage, namespace, clock, simulator, events } = this.#options;
    const proxy = new ApiProxy({ upstream: stage.upstream, clock, namespace, events });
    const flags = [
      ...FLAGS,
      ...this.#options.flags,
      `--leader-elect=${this.#options.elected}`,
      `--namespace=${namespace}`,
      `--leader-elect-namespace=${stage.identity.namespace}`,
    ];
    const kubeconfig = writeKubeconfig({ ...stage.identity.credentials, url: await proxy.listen() });
    const replica = { proxy, manager: await startInProcessManager({ kubeconfig, clock, simulator, flags }) };
    this.all.push(replica.manager);
    this.#running.add(replica);
    void replica.manager.done
      .catch((error: unknown) => {
        if (!String(error).includes("Lost the Lease")) this.#options.fail(`The manager crashed: ${String(error)}`);
      })
      .then(() => {
        proxy.stop();
        this.#running.delete(replica);
        return this.ensure();
      });
  }
}
