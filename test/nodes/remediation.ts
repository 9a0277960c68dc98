import assert from "node:assert/strict";
import { type Node, nodes, statusOf } from "../journey/journey.ts";
import { untilWebAnswers } from "../journey/web.ts";
import { aWorker, type Context } from "./context.ts";

/** The template gives a silent Node three minutes. Nothing would happen in them, so they are cut. */
async function setPatience({ journey }: Context, seconds: number): Promise<void> {
  const rule = "/spec/checks/unhealthyNodeConditions/0";
  const patch = [
    { op: "test", path: `${rule}/status`, value: "Unknown" },
    { op: "replace", path: `${rule}/timeoutSeconds`, value: seconds },
  ];
  const check = `machinehealthcheck/${journey.part("md-0").name}`;
  await journey.management.kubectl(["patch", check, "--type=json", `--patch=${JSON.stringify(patch)}`]);
}

export async function rebootHungWorker(context: Context): Promise<string> {
  const { journey, project } = context;
  const { machine, guest } = await aWorker(context);
  const readNode = async (): Promise<Node> =>
    (await journey.workload.kube.get(nodes, { name: machine.status?.nodeRef?.name ?? "" })) ??
    assert.fail("The Node is gone");
  const [before, writesBefore] = [await readNode(), project.writes().length];

  await setPatience(context, 5);
  await guest.run(["systemctl", "kill", "--signal=STOP", "kubelet.service", "containerd.service", "kubepods.slice"]);
  await journey.until("the worker's Node is silent", async () => statusOf(await readNode(), "Ready") === "Unknown");
  await journey.until(
    "the Node reports a new boot",
    async () => (await readNode()).status.nodeInfo.bootID !== before.status.nodeInfo.bootID,
    180_000,
  );
  await journey.untilReady(1);
  await journey.until(
    "the remediation has ended",
    async () => (await journey.management.kubectl(["get", "hetznerremediations", "--output=name"])) === "",
  );
  await setPatience(context, 180);
  await untilWebAnswers(journey);

  assert.equal((await aWorker(context)).machine.metadata.uid, machine.metadata.uid, "The Machine was replaced");
  const writes = project
    .writes()
    .slice(writesBefore)
    .map(({ method, path }) => `${method} ${path}`);
  assert.deepEqual(
    writes.filter((write) => write.includes(" /servers")),
    [`POST /servers/${guest.id}/actions/reboot`],
  );
  return `one reboot brought ${guest.name} back`;
}
