import { expect } from "vitest";
import type { KubeObject, Resource } from "../../../runtime/index.ts";
import { eventually, test as base } from "../fixtures.ts";
import { untilIdle } from "../idle.ts";
import type { InProcessManager } from "../in-process-manager.ts";
import { validateTraffic } from "../openapi.ts";
import { type ClusterOptions, setToken, TestCluster } from "./cluster.ts";

export * from "./cluster.ts";
export * from "./project.ts";
export { eventually };

interface KubeEvent extends KubeObject {
  reason: string;
  message: string;
}

const events: Resource<KubeEvent> = { group: "", version: "v1", plural: "events", kind: "Event", namespaced: true };

export interface ScenarioFixtures {
  /** Creates a cluster, and the Secret with the project's token. It starts no manager. */
  aCluster: (options?: ClusterOptions) => Promise<TestCluster>;
  /** Waits for an Event with the reason in the test's namespace, and gives its message. */
  eventOf: (reason: string) => Promise<string>;
  /** Waits until the manager has acted on every write so far. Use it to show that a write causes nothing. */
  idle: (manager: InProcessManager) => Promise<void>;
  /** Lets time pass on the fast clock. Use it only where retries, deadlines or periodic work are what is tested. */
  elapse: (ms: number) => Promise<void>;
}

/** The integration fixtures with a stand-in for Cluster API. All traffic is held to Hetzner's API description. */
export const test = base.extend<ScenarioFixtures>({
  aCluster: async ({ kube, namespace, simulator, project }, use) => {
    const traffic = validateTraffic(simulator);
    await setToken(kube, namespace, project.token);
    await use((options) => TestCluster.create(kube, namespace, options));
    expect(traffic.violations).toEqual([]);
  },
  eventOf: ({ kube, namespace }, use) =>
    use((reason) =>
      eventually(async () => {
        const event = (await kube.list(events, { namespace })).find((each) => each.reason === reason);
        if (!event) throw new Error(`There is no Event with the reason ${reason}`);
        return event.message;
      }),
    ),
  idle: ({ kube, clock, namespace }, use) => use((manager) => untilIdle(manager, { kube, clock, namespace })),
  elapse: ({ clock }, use) => use((ms) => new Promise((resolve) => void clock.setTimer(ms, resolve))),
});
