import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { test as base, inject, type TestContext } from "vitest";
import type { KubeClient } from "../../runtime/index.ts";
import { type Project, type Simulator, type SimulatorOptions, startSimulator } from "../../simulator/index.ts";
import { accessWith, type ApiAccess, type ApiServer, startApiServer } from "./api-server.ts";
import { Cleanup } from "./cleanup.ts";
import { type FastClock, fastClock } from "./clock.ts";
import { type InProcessManager, type InProcessOptions, startInProcessManager } from "./in-process-manager.ts";
import type { SharedManagementApi } from "./integration-setup.ts";
import { type Kubectl, writeKubeconfig } from "./kubeconfig.ts";
import { type ManagementApi, startManagementApi } from "./management-api.ts";
import { type ManagerProcess, type ManagerProcessOptions, startManagerProcess } from "./manager-process.ts";
import { lastLines } from "./process.ts";
import { newWebhookAddress } from "./provider.ts";
import { namespaces } from "./resources.ts";

export { eventually } from "./eventually.ts";

/** Each starts when a test first names it. Change a setting for a file or a suite with `test.override`. */
export interface Fixtures {
  /** Setting: how much faster than real time `clock` runs. Default 20. */
  clockSpeed: number;
  /** Setting: passed to the simulator. */
  simulatorOptions: SimulatorOptions;
  /** Shared with every other test, so leave cluster-wide objects of others alone. */
  management: ApiAccess & SharedManagementApi;
  /** The test's own. */
  namespace: string;
  /** As administrator. */
  kube: KubeClient;
  /** As administrator, in the test's namespace. */
  kubectl: Kubectl;
  /** The path of a kubeconfig for the manager's ServiceAccount. */
  managerKubeconfig: string;
  clock: FastClock;
  /** On `clock`. */
  simulator: Simulator;
  /** Empty. */
  project: Project;
  /** Starts a manager in this process, on `clock`, for the test's namespace. Pass --leader-elect to have it elected. */
  startManager: (settings?: Partial<InProcessOptions>) => Promise<InProcessManager>;
  /** The same, started with defaults. */
  manager: InProcessManager;
  /** Starts the real `caphz manager` for the test's namespace. It runs in real time: set `clockSpeed` to 1. */
  spawnManager: (settings?: Partial<ManagerProcessOptions>) => Promise<ManagerProcess>;
  /** An empty API server of the test's own, to stand for a workload cluster. */
  workload: ApiServer;
  /** Runs after the test, before the simulator and the clock stop. */
  cleanup: Cleanup;
}

let shared: Promise<Fixtures["management"]> | undefined;

async function connectToShared(): Promise<Fixtures["management"]> {
  const reply = await fetch(inject("managementApiUrl"));
  if (!reply.ok) throw new Error(`The management API server did not start. ${await reply.text()}`);
  const description = (await reply.json()) as SharedManagementApi;
  return { ...description, ...accessWith(description) };
}

function showOnFailure(onTestFailed: TestContext["onTestFailed"], name: string, text: () => string): void {
  onTestFailed(() => console.error(`--- ${name} ---\n${lastLines(text(), 40)}`));
}

function scopeFlags({ identity }: SharedManagementApi, namespace: string): string[] {
  return [`--namespace=${namespace}`, "--leader-elect=false", `--leader-elect-namespace=${identity.namespace}`];
}

export const test = base.extend<Fixtures>({
  clockSpeed: 20,
  simulatorOptions: {},
  management: async ({}, use) => use(await (shared ??= connectToShared())),
  kube: ({ management }, use) => use(management.kube),
  namespace: async ({ management, onTestFailed }, use) => {
    const name = `test-${randomBytes(5).toString("hex")}`;
    await management.kube.create(namespaces, { metadata: { name } });
    showOnFailure(onTestFailed, "webhooks", () => lastLines(readFileSync(management.webhookLogFile, "utf8"), 5));
    await use(name);
  },
  kubectl: ({ management, namespace }, use) =>
    use((args, options) => management.kubectl([`--namespace=${namespace}`, ...args], options)),
  managerKubeconfig: ({ management }, use) => use(writeKubeconfig(management.identity.credentials)),
  clock: async ({ clockSpeed }, use) => {
    const clock = fastClock(clockSpeed);
    await use(clock);
    clock.stop();
  },
  simulator: async ({ clock, simulatorOptions, onTestFailed }, use) => {
    const simulator = await startSimulator({ clock, ...simulatorOptions });
    showOnFailure(onTestFailed, "Hetzner requests", () =>
      simulator.requests.map((each) => `${each.method} ${each.path} ${each.status} ${each.errorCode ?? ""}`).join("\n"),
    );
    await use(simulator);
    await simulator.close();
  },
  project: ({ simulator }, use) => use(simulator.addProject()),
  cleanup: async ({ simulator: _simulator }, use) => {
    const cleanup = new Cleanup();
    await use(cleanup);
    await cleanup.run();
  },
  startManager: ({ management, namespace, managerKubeconfig, clock, simulator, cleanup, onTestFailed }, use) =>
    use(async (settings = {}) => {
      const flags = [...scopeFlags(management, namespace), ...(settings.flags ?? [])];
      const common = { kubeconfig: managerKubeconfig, clock, simulator };
      const manager = await startInProcessManager({ ...common, ...settings, flags });
      cleanup.add(() => manager.kill());
      showOnFailure(onTestFailed, "manager", () => manager.logs());
      return manager;
    }),
  manager: async ({ startManager }, use) => use(await startManager()),
  spawnManager: ({ management, namespace, managerKubeconfig, simulator, cleanup, onTestFailed }, use) =>
    use(async (settings = {}) => {
      const flags = [...scopeFlags(management, namespace), ...(settings.flags ?? [])];
      const common = { kubeconfig: managerKubeconfig, simulator, webhook: await newWebhookAddress() };
      const manager = await cleanup.own(startManagerProcess({ ...common, ...settings, flags }));
      showOnFailure(onTestFailed, `manager ${manager.pid}`, () => manager.logs());
      return manager;
    }),
  workload: async ({ management }, use) => {
    const server = await startApiServer({ etcd: management.etcd });
    await use(server);
    await server.stop();
  },
});

/** The same fixtures on a management API server of the test's own, which it may restart or change. Slow to start. */
export const privateTest = test.extend<{ privateApi: ManagementApi; management: Fixtures["management"] }>({
  privateApi: async ({}, use) => {
    const api = await startManagementApi();
    await use(api);
    await api.stop();
  },
  management: ({ privateApi }, use) => use(privateApi),
});
