// A management cluster and a simulated Hetzner, on which any build of caphz can be installed and run.
import { providerLabel } from "../../../scripts/clusterctl-repository.ts";
import { type Simulator, startSimulator } from "../../../simulator/index.ts";
import { type ApiServer, startApiServer } from "../api-server.ts";
import type { Cleanup } from "../cleanup.ts";
import { fastClock } from "../clock.ts";
import { writeKubeconfig } from "../kubeconfig.ts";
import { localComponents } from "../management-api.ts";
import { type ManagerProcess, startManagerProcess } from "../manager-process.ts";
import { newWebhookAddress, providerIdentity, type WebhookAddress } from "../provider.ts";
import { namespaces } from "../resources.ts";
import type { Place } from "../scenario/caph.ts";
import { setToken } from "../scenario/cluster.ts";
import type { Build } from "./builds.ts";

export interface Site {
  readonly api: ApiServer;
  /** In real time, as a bundle has no other clock. */
  readonly simulator: Simulator;
  readonly webhook: WebhookAddress;
  readonly cleanup: Cleanup;
  /** Runs `work` while the simulator's clock shows the day before, for resources that are not new. */
  yesterday<T>(work: () => T): T;
}

export async function startSite(cleanup: Cleanup): Promise<Site> {
  const realTime = await cleanup.own(fastClock(1));
  let behindMs = 0;
  const yesterday = <T>(work: () => T): T => {
    behindMs = 86_400_000;
    try {
      return work();
    } finally {
      behindMs = 0;
    }
  };
  const clock = { ...realTime, now: () => realTime.now() - behindMs };
  const simulator = await startSimulator({ clock, bootMs: 1000, actionMs: 100, selectorMs: 100 });
  cleanup.add(() => simulator.close());
  const api = await cleanup.own(startApiServer());
  return { api, simulator, webhook: await newWebhookAddress(), cleanup, yesterday };
}

/** A build with its manifests ready for one site. Reading them takes seconds, which a hand-over cannot spare. */
export interface Installable {
  readonly program: string;
  readonly manifests: string;
}

export async function prepareFor({ webhook }: Site, { program, components }: Build): Promise<Installable> {
  const items = await localComponents(components, webhook);
  return { program, manifests: JSON.stringify({ apiVersion: "v1", kind: "List", items }) };
}

/**
 * Applies the build's manifests over those that are there, and runs its manager with the Deployment's arguments and
 * ServiceAccount. The manager serves the webhooks too, so an earlier one must have stopped.
 */
export async function install(
  { api, simulator, webhook, cleanup }: Site,
  { program, manifests }: Installable,
  settings: { flags?: readonly string[]; env?: NodeJS.ProcessEnv } = {},
): Promise<ManagerProcess> {
  await api.kubectl(["apply", "--server-side", "--validate=false", "-f", "-"], { input: manifests });
  await api.kubectl(["wait", "--for=condition=Established", "crd", "--all"]);
  const { args, credentials, namespace } = await providerIdentity(api, providerLabel);
  const flags = [`--leader-elect-namespace=${namespace}`, ...(settings.flags ?? [])];
  const kubeconfig = writeKubeconfig(credentials);
  return cleanup.own(
    startManagerProcess({ program, kubeconfig, simulator, webhook, defaults: args, flags, env: settings.env }),
  );
}

/** A new namespace, with the token of a new Hetzner project. */
export async function addPlace({ api: { kube }, simulator }: Site, namespace: string): Promise<Place> {
  const project = simulator.addProject();
  await kube.create(namespaces, { metadata: { name: namespace } });
  await setToken(kube, namespace, project.token);
  return { kube, namespace, project };
}
