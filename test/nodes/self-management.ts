import assert from "node:assert/strict";
import { untilWebAnswers } from "../journey/web.ts";
import type { ApiClient } from "../support/api-server.ts";
import { type Clusterctl, clusterctlFor, installProviders } from "../support/clusterctl.ts";
import { hetznerEnvironment } from "../support/manager-process.ts";
import { clusters, machineDeployments } from "../support/resources.ts";
import type { Context } from "./context.ts";
import { CAPHZ_IMAGE } from "./provider-images.ts";
import { issueWebhookCertificates } from "./webhook-certificates.ts";

const CAPHZ = ["--namespace=caphz-system", "deployment/caphz-controller-manager"];

/** `clusterctl init` in the workload cluster. The one change to the manifests tells caphz where the simulator is. */
async function installInside({ journey, simulator }: Context): Promise<Clusterctl> {
  const { workload } = journey;
  const clusterctl = await clusterctlFor(workload.kubeconfig, CAPHZ_IMAGE);
  await installProviders(workload, clusterctl);
  // No Pod can start before it has its certificate, so none runs without these.
  const variables = Object.entries(hetznerEnvironment(simulator)).map(([name, value]) => `${name}=${value}`);
  await workload.kubectl(["set", "env", ...CAPHZ, ...variables]);
  await issueWebhookCertificates(workload);
  const check = async (): Promise<void> => {
    await workload.kubectl(["rollout", "status", ...CAPHZ, "--timeout=10s"]);
    const providers = ["deployments", "--all-namespaces", "--selector=cluster.x-k8s.io/provider"];
    await workload.kubectl(["wait", ...providers, "--for=condition=Available", "--timeout=10s"]);
  };
  await journey.until("caphz and Cluster API run as Pods", check, 300_000);
  return clusterctl;
}

async function move({ journey }: Context, clusterctl: Clusterctl, from: ApiClient, to: ApiClient): Promise<void> {
  await clusterctl(["move", "--namespace=default", `--to-kubeconfig=${to.kubeconfig}`]);
  assert.deepEqual(await from.kube.list(clusters), [], "The Cluster is still where it was");
  journey.say(`the Cluster has moved ${to === journey.workload ? "into itself" : "back"}`);
}

export async function manageItself(context: Context): Promise<string> {
  const { journey, project } = context;
  const { management, workload } = journey;
  const serverIDs = (): number[] => project.servers.map(({ id }) => id);
  const before = serverIDs();

  const inside = await installInside(context);
  await move(context, management.clusterctl, management, workload);
  // With the outer caphz gone, whatever happens at Hetzner is the work of the Pods.
  for (const replica of management.caphz.running) await replica.stop("SIGTERM");
  await journey.untilReady(1, workload);
  await workload.kube.mergePatch(machineDeployments, journey.part("md-0"), { spec: { replicas: 2 } });
  await journey.untilReady(2, workload);
  const grown = serverIDs();
  assert.deepEqual(grown.slice(0, -1), before, "The move replaced a server");

  await management.caphz.start();
  await move(context, inside, workload, management);
  await journey.untilReady(2);
  await untilWebAnswers(journey);
  assert.deepEqual(serverIDs(), grown, "The move back replaced a server");
  return "the cluster added a worker to itself, and is managed from outside again";
}
