// A small web server with one Pod on each of two Nodes. Each Pod answers with its own name.
import assert from "node:assert/strict";
import type { KubeObject } from "../../runtime/index.ts";
import { applyManifests } from "../support/manifests.ts";
import { BUSYBOX_IMAGE } from "../support/real-guests/install/debian.ts";
import { type Manifest, pods } from "../support/resources.ts";
import { type Journey, statusOf } from "./journey.ts";

export interface WebPod extends KubeObject {
  spec: { nodeName: string };
  status: { podIP: string };
}

export const WEB_PORT = 8080;
const labels = { app: "web" };
const metadata = { namespace: "default", name: "web" };

const server = {
  name: "web",
  image: BUSYBOX_IMAGE,
  command: ["sh", "-c", `hostname | tee /tmp/index.html && exec httpd -f -p ${WEB_PORT} -h /tmp`],
};

const podSpec = {
  containers: [server],
  terminationGracePeriodSeconds: 1,
  tolerations: [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }],
  affinity: {
    podAntiAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: [
        { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: labels } },
      ],
    },
  },
};

const manifests: Manifest[] = [
  {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata,
    spec: { replicas: 2, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec } },
  },
  {
    apiVersion: "v1",
    kind: "Service",
    metadata,
    spec: { type: "LoadBalancer", selector: labels, ports: [{ port: 80, targetPort: WEB_PORT }] },
  },
];

async function readyPods({ workload }: Journey): Promise<WebPod[]> {
  const found = (await workload.kube.list(pods, { labelSelector: "app=web" })) as unknown as WebPod[];
  assert.deepEqual(
    found.map((pod) => statusOf(pod, "Ready")),
    ["True", "True"],
    "Two Pods are not Ready",
  );
  return found;
}

async function publicAddress({ workload }: Journey): Promise<string> {
  const output = "--output=jsonpath={.status.loadBalancer.ingress[0].ip}";
  return (await workload.kubectl(["get", "service/web", output])) || assert.fail("The Service has no address");
}

/** Applies the web server unless it is there, and waits until both Pods have answered through the load balancer. */
export async function untilWebAnswers(journey: Journey): Promise<{ address: string; webPods: WebPod[] }> {
  await journey.until("the web server is applied", () => applyManifests(journey.workload, manifests));
  const address = await journey.until("the Service has an address", () => publicAddress(journey), 300_000);
  const check = async (): Promise<WebPod[]> => {
    const webPods = await readyPods(journey);
    const answers = new Set<string>();
    // kube-proxy picks a Pod at random for each connection.
    for (let count = 0; count < 20; count++) {
      const reply = await fetch(`http://${address}`, {
        headers: { connection: "close" },
        signal: AbortSignal.timeout(3000),
      });
      answers.add((await reply.text()).trim());
    }
    assert.deepEqual(answers, new Set(webPods.map((pod) => pod.metadata.name)));
    return webPods;
  };
  return { address, webPods: await journey.until(`both Pods answer at http://${address}`, check, 180_000) };
}
