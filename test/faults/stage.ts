import { Agent } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { createSecureContext } from "node:tls";
import type { KubeClient } from "../../runtime/index.ts";
import type { ApiServer } from "../support/api-server.ts";
import { createAuthority, issueCertificate, type KeyPair } from "../support/certificates.ts";
import type { Credentials } from "../support/kubeconfig.ts";
import type { ProviderIdentity } from "../support/provider.ts";

export interface StageOptions extends Credentials, Pick<ApiServer, "kube" | "etcd"> {
  identity: ProviderIdentity;
  /** Absent where the API server is shared with other tests. */
  restart?: () => Promise<void>;
}

/**
 * The API server that seeds share, as their management cluster and as their workload cluster. The users' requests
 * wait out a restart, as only the manager's are under test.
 */
export class Stage {
  readonly kube: KubeClient;
  readonly identity: ProviderIdentity;
  readonly etcd: ApiServer["etcd"];
  readonly adminToken: string;
  /** How proxies reach the API server. They share connections, as each new one costs a handshake. */
  readonly upstream: { url: string; agent: Agent };
  /** What the proxy of a workload cluster shows, as the manager reaches those only over TLS. */
  readonly tls: Promise<{ ca: string; certificate: KeyPair }>;
  restarts = 0;
  readonly #restart: StageOptions["restart"];
  #restarting: Promise<void> | undefined;
  #users = 0;

  constructor({ url, ca, token, kube, etcd, identity, restart }: StageOptions) {
    this.kube = kube;
    this.identity = identity;
    this.etcd = etcd;
    this.adminToken = token;
    this.upstream = { url, agent: new Agent({ keepAlive: true, secureContext: createSecureContext({ ca }) }) };
    this.tls = createAuthority().then(async (authority) => ({
      ca: authority.cert,
      certificate: await issueCertificate(authority),
    }));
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

  stop(): void {
    this.upstream.agent.destroy();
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
