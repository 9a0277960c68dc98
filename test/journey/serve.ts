import assert from "node:assert/strict";
import { probePort } from "../support/probe-port.ts";
import { addressOf, type Journey, nodes } from "./journey.ts";
import { untilWebAnswers, WEB_PORT, type WebPod } from "./web.ts";

const CLOSED_PORTS = { kubelet: 10250, "etcd's client port": 2379, "etcd's peer port": 2380, "API server": 6443 };

function runIn({ workload }: Journey, pod: WebPod, ...command: string[]): Promise<string> {
  return workload.kubectl(["exec", pod.metadata.name, "--", ...command], { timeoutMs: 20_000 });
}

async function checkPodsReachEachOther(journey: Journey, webPods: readonly WebPod[]): Promise<void> {
  assert.equal(new Set(webPods.map(({ spec }) => spec.nodeName)).size, 2, "The Pods share a Node");
  await journey.until("each Pod reaches the other, by kubectl exec", async () => {
    for (const from of webPods) {
      for (const to of webPods.filter((pod) => pod !== from)) {
        const answer = await runIn(journey, from, "wget", "-qO-", `http://${to.status.podIP}:${WEB_PORT}`);
        assert.equal(answer.trim(), to.metadata.name);
      }
    }
  });
}

async function checkClusterDNS(journey: Journey, webPods: readonly WebPod[]): Promise<void> {
  const clusterIP = await journey.workload.kubectl(["get", "service/web", "--output=jsonpath={.spec.clusterIP}"]);
  await journey.until("cluster DNS knows the Service", async () => {
    for (const pod of webPods) {
      const answer = await runIn(journey, pod, "nslookup", "-type=a", "web.default.svc.cluster.local");
      assert.ok(answer.split(/\s+/).includes(clusterIP), `DNS answered:\n${answer}`);
    }
  });
}

/** With this flag, the API server fetches no log from a kubelet whose certificate the cluster has not signed. */
async function checkLogsOverVerifiedConnections(journey: Journey, webPods: readonly WebPod[]): Promise<void> {
  const { kubectl } = journey.workload;
  const apiServers = ["get", "pods", "--namespace=kube-system", "--selector=component=kube-apiserver"];
  const flags = await kubectl([...apiServers, "--output=jsonpath={.items[*].spec.containers[0].command}"]);
  assert.match(flags, /"--kubelet-certificate-authority=\/etc\/kubernetes\/pki\/ca\.crt"/);
  await journey.until("kubectl logs works on each Node, with the kubelet's certificate verified", async () => {
    for (const { metadata } of webPods) assert.equal((await kubectl(["logs", metadata.name])).trim(), metadata.name);
  });
}

/** Without a firewall a port would accept or refuse. Only a dropped packet gives silence. */
async function checkFirewall(journey: Journey): Promise<void> {
  for (const node of await journey.workload.kube.list(nodes)) {
    const host = addressOf(node, "ExternalIP");
    assert.equal(await probePort({ host, port: 22 }, 10_000), "open", `SSH is not open on ${host}`);
    await Promise.all(
      Object.entries(CLOSED_PORTS).map(async ([what, port]) => {
        assert.equal(await probePort({ host, port }, 3000), "silent", `The firewall lets ${what} through on ${host}`);
      }),
    );
  }
  journey.say("the public addresses answer on SSH, and not on the ports of the kubelet, etcd and the API server");
}

export async function serveTraffic(journey: Journey): Promise<string> {
  const { address, webPods } = await untilWebAnswers(journey);
  await checkLogsOverVerifiedConnections(journey, webPods);
  await checkPodsReachEachOther(journey, webPods);
  await checkClusterDNS(journey, webPods);
  await checkFirewall(journey);
  return `Pods on two Nodes answer at http://${address}`;
}
