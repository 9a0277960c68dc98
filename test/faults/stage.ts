import { setTimeout as sleep } from "node:timers/promises";
import type { KubeClient } from "../../runtime/index.ts";
import type { ProviderIdentity } from "../support/provider.ts";

export interface StageOptions {
  kube: KubeClient;
  identity: ProviderIdentity;
  /** Absent where the API server is shared with other tests. */
  restart?: () => Promise<void>;
}

/** The API server that seeds share. The users' requests wait out a restart, as only the manager's are under test. */
export class Stage {
  readonly kube: KubeClient;
  readonly identity: ProviderIdentity;
  restarts = 0;
  readonly #restart: StageOptions["restart"];
  #restarting: Promise<void> | undefined;
  #users = 0;

  constructor({ kube, identity, restart }: StageOptions) {
    this.kube = kube;
    this.identity = identity;
    this.#restart = restart;
  }

  get canRestart(): boolean {
    return this.#restart !== undefined;
  }

  async whileUp<T>(task: () => Promise<T>): Promise<T> {
    while (this.#restarting) await this.#restarting;
    this.#users += 1;
    try {
      return await task();
    } finally {
      this.#users -= 1;
    }
  }

  restart(): Promise<void> {
    const restart = async (): Promise<void> => {
      while (this.#users > 0) await sleep(20);
      this.restarts += 1;
      await this.#restart?.();
    };
    return (this.#restarting ??= restart().finally(() => (this.#restarting = undefined)));
  }
}
