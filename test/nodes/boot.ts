import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { LABEL } from "../../hetzner/ownership.ts";
import { createCluster } from "../journey/create.ts";
import { addressOf, type Node } from "../journey/journey.ts";
import type { Guest } from "../support/real-guests/guest.ts";
import { aWorker, type Context } from "./context.ts";

/** Longer than one of install-node's pauses, so that it has to try again. */
const LATE_MS = 6000;

/** Gives the worker its private interface only after install-node has found it missing. */
async function plugInLate(context: Context): Promise<void> {
  const plugIn = context.guests.unplugPrivateNetwork(({ labels }) => labels[LABEL.role] === "worker");
  const check = async (): Promise<Guest> => {
    const { guest } = await aWorker(context);
    assert.match(guest.read("/var/log/install-node.log") ?? "", /no interface has an address in the private network/);
    return guest;
  };
  const guest = await context.journey.until("the worker waits for its private interface", check, 900_000);
  await sleep(LATE_MS);
  assert.equal(guest.read("/var/lib/kubelet/config.yaml"), undefined, "kubeadm ran without the private interface");
  plugIn();
}

function checkNetwork({ project }: Context, nodes: readonly Node[]): void {
  assert.deepEqual(
    nodes.map((node) => `${node.spec.providerID} ${addressOf(node, "InternalIP")}`).sort(),
    project.servers.map(({ id, private_net }) => `hcloud://${id} ${private_net[0]?.ip}`).sort(),
  );
  assert.deepEqual(
    new Set(project.networks.flatMap(({ routes }) => routes)),
    new Set(nodes.map((node) => ({ destination: node.spec.podCIDR, gateway: addressOf(node, "InternalIP") }))),
  );
}

async function checkNoDisks({ guests }: Context): Promise<void> {
  for (const guest of guests.running) {
    const seen = await guest.run(["sh", "-c", "find /dev -type b; ls /sys/block; cat /proc/partitions"]);
    assert.equal(seen, "", `${guest.name} sees a block device`);
  }
}

export async function bootCluster(context: Context, version: string): Promise<string> {
  const { journey, project, mirror } = context;
  const [, nodes] = await Promise.all([
    plugInLate(context),
    createCluster(journey, project.token, { KUBERNETES_VERSION: version }),
  ]);
  assert.deepEqual(
    nodes.map(({ status }) => status.nodeInfo.kubeletVersion),
    [version, version],
  );
  assert.deepEqual([...mirror.missingImages], [], "A node asked for an image that kubeadm does not list");
  checkNetwork(context, nodes);
  await checkNoDisks(context);
  return `a control plane and a worker run Kubernetes ${version}`;
}
