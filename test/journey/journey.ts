// A cluster's life as its user sees it: only through kubectl, the two API servers and the cluster's public addresses.
// So the same steps run on real guests, in the demo, and against a real Hetzner project.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Condition } from "../../api/v1beta2/index.ts";
import {
  errorMessage,
  KubeClient,
  type KubeObject,
  parseUntrustedKubeconfig,
  type Resource,
} from "../../runtime/index.ts";
import type { ApiClient } from "../support/api-server.ts";
import { Cleanup } from "../support/cleanup.ts";
import { eventually } from "../support/eventually.ts";
import { kubectlFor } from "../support/kubeconfig.ts";
import type { ManagementCluster } from "../support/management-cluster.ts";
import { controlPlanes, type Machine, machines, nodes as anyNodes } from "../support/resources.ts";
import { scratchFolder } from "../support/scratch.ts";

export interface Node extends KubeObject {
  spec: { providerID?: string; podCIDR?: string };
  status: {
    addresses?: { type: string; address: string }[];
    conditions?: Condition[];
    nodeInfo: { kubeletVersion: string; bootID: string };
  };
}

export const nodes = anyNodes as unknown as Resource<Node>;

export function statusOf(object: { status?: object } | undefined, type: string): string | undefined {
  const { conditions = [] } = (object?.status ?? {}) as { conditions?: Condition[] };
  return conditions.find((condition) => condition.type === type)?.status;
}

export function addressOf(node: Node, type: "InternalIP" | "ExternalIP"): string {
  const found = node.status.addresses?.find((each) => each.type === type && !each.address.includes(":"));
  return found?.address ?? assert.fail(`Node ${node.metadata.name} has no ${type}`);
}

export interface JourneyOptions {
  management: ManagementCluster;
  /** The Cluster's name. */
  name: string;
  /** Reports progress. */
  say(line: string): void;
  /** Asked while waiting. A failure, such as a boot that went wrong, ends the wait at once. */
  failures?(): readonly string[];
}

export class Journey {
  readonly management: ManagementCluster;
  readonly cluster: { namespace: string; name: string };
  readonly say: (line: string) => void;
  /** Ends what the steps keep running. */
  readonly cleanup = new Cleanup();
  readonly #failures: () => readonly string[];
  #workload: ApiClient | undefined;

  constructor(options: JourneyOptions) {
    this.management = options.management;
    this.cluster = { namespace: "default", name: options.name };
    this.say = (line) => options.say(line);
    this.#failures = () => options.failures?.() ?? [];
  }

  /** The cluster itself, through its API load balancer. `connect` comes first. */
  get workload(): ApiClient {
    return this.#workload ?? assert.fail("The cluster has not been created");
  }

  /** Names one of the template's objects, such as "md-0". */
  part(suffix: string): { namespace: string; name: string } {
    return { ...this.cluster, name: `${this.cluster.name}-${suffix}` };
  }

  /** Repeats `check` until it neither throws nor returns false. */
  async until<T>(what: string, check: () => T | Promise<T>, timeoutMs = 120_000): Promise<T> {
    const startedMs = Date.now();
    const attempt = async (): Promise<{ value: T } | { failure: string }> => {
      const [failure] = this.#failures();
      if (failure) return { failure };
      const value = await check();
      if (value === false) throw new Error("It never happened.");
      return { value };
    };
    const outcome = await eventually(attempt, { timeoutMs, intervalMs: 1000 }).catch((error: unknown) => ({
      failure: `Gave up after ${timeoutMs / 1000} s. ${errorMessage(error)}`,
    }));
    if ("failure" in outcome) throw new Error(`While waiting until ${what}: ${outcome.failure}`);
    this.say(`${what} (${Math.round((Date.now() - startedMs) / 1000)} s)`);
    return outcome.value;
  }

  /** Fetches the kubeconfig that Cluster API wrote, as a user does. */
  async connect(): Promise<void> {
    const text = await this.management.clusterctl(["get", "kubeconfig", this.cluster.name, "--namespace=default"]);
    const kubeconfig = join(scratchFolder("workload"), "kubeconfig");
    writeFileSync(kubeconfig, text, { mode: 0o600 });
    const kube = new KubeClient({ connection: parseUntrustedKubeconfig(text) });
    this.#workload = { kubeconfig, kubectl: kubectlFor(kubeconfig), kube };
  }

  /** Waits for one control plane with a healthy etcd and this many workers, all Ready and routed. */
  untilReady(workers: number, management: ApiClient = this.management): Promise<Node[]> {
    const check = async (): Promise<Node[]> => {
      const all: Machine[] = await management.kube.list(machines);
      assert.deepEqual(
        all.map((machine) => `${machine.status?.phase}, Ready ${statusOf(machine, "Ready")}`),
        Array.from({ length: workers + 1 }, () => "Running, Ready True"),
      );
      const controlPlane = await management.kube.get(controlPlanes, this.part("control-plane"));
      assert.equal(statusOf(controlPlane, "EtcdClusterHealthy"), "True", "etcd is not healthy");
      const found = await this.workload.kube.list(nodes);
      assert.deepEqual(
        found
          .map((node) => [node.spec.providerID, statusOf(node, "Ready"), statusOf(node, "NetworkUnavailable")].join())
          .sort(),
        all.map(({ spec }) => `${spec.providerID},True,False`).sort(),
      );
      return found;
    };
    return this.until(`${workers + 1} Nodes are Ready`, check, 600_000);
  }
}
