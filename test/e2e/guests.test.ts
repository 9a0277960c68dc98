import { expect, test } from "vitest";
import { eventually } from "../support/eventually.ts";
import { stackForTest } from "../support/stack-for-test.ts";

test("a Node follows its server through a hang, a reboot and a power cut", async () => {
  const stack = await stackForTest();
  await stack.createCluster({ name: "one" });
  const workload = await stack.guests.workload({ name: "one" });
  const [server] = stack.project.servers;
  const node = (path) => workload.kubectl(["get", "node", server.name, "-o", `jsonpath={${path}}`]);
  const ready = (status) =>
    eventually(async () => expect(await node('.status.conditions[?(@.type=="Ready")].status')).toBe(status));

  await ready("True");
  expect(await node(".spec.podCIDR")).toBe("10.244.0.0/24");
  stack.guests.hang(server.id);
  await ready("Unknown");
  stack.project.asUser("POST", `/servers/${server.id}/actions/reset`);
  await ready("True");
  stack.project.powerOff(server.id);
  await ready("Unknown");
});
