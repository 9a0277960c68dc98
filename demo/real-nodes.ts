import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { createCluster } from "../test/journey/create.ts";
import { type Context, startContext } from "../test/nodes/context.ts";
import { deleteStep, runSteps, serveStep, type Step } from "../test/nodes/steps.ts";
import { run } from "../test/support/process.ts";
import { startRealCloud } from "../test/support/real-guests/cloud.ts";
import { installGuestTools, kubernetesVersions } from "../test/support/real-guests/install/index.ts";
import { OWN_REGISTRY } from "../test/support/real-guests/mirror.ts";
import { enterSandbox, type Sandbox } from "../test/support/real-guests/sandbox.ts";

const createStep: Step = {
  title: "The default flavor boots a control plane and a worker",
  async run({ journey, project }) {
    const nodes = await createCluster(journey, project.token, { KUBERNETES_VERSION: kubernetesVersions.current });
    return nodes.map(({ metadata }) => metadata.name).join(" and ");
  },
};

async function sayHowToConnect({ journey }: Context, { pid, folder }: Sandbox): Promise<void> {
  const programs = (await run("sh", ["-c", 'dirname "$(command -v kubectl)"'])).trim();
  mkdirSync(join(folder, "images"), { recursive: true });
  console.log(`
Everything keeps running until Ctrl-C, in a network of its own. In another terminal, as root, open a shell in it:

  nsenter --net --target ${pid} env KUBECONFIG=${journey.workload.kubeconfig} PATH="${programs}:$PATH" sh

  kubectl get nodes,pods,services
  kubectl run hello --image=busybox --restart=Never --rm --attach -- echo Hello
  kubectl --kubeconfig ${journey.management.kubeconfig} get machines

The nodes reach no real registry. To run an image of yours as ${OWN_REGISTRY}/app:1, hand it over first:

  podman push YOUR_IMAGE oci:${folder}/images/app:1`);
}

/** The demo on real guests. With `keep` it returns while the cluster runs. Otherwise it ends the process. */
export async function showRealNodes(keep: boolean): Promise<void> {
  const tools = await installGuestTools([kubernetesVersions.current]);
  const sandbox = await enterSandbox();
  console.log("Start a management cluster. Hetzner is simulated, and each of its servers is a container.");
  const context = await startContext(await startRealCloud(sandbox, tools), "demo");
  const steps = [createStep, serveStep, ...(keep ? [] : [deleteStep])];
  if ((await runSteps(steps, context)) < steps.length) process.exit(1);
  if (!keep) process.exit(0);
  await sayHowToConnect(context, sandbox);
}
