import { expect } from "vitest";
import { garble } from "../support/odd-replies.ts";
import { BARE_CLUSTER, eventually, sent, serverNamed, test, userLoadBalancer } from "../support/scenario/index.ts";

test("a stranger's odd load balancer is logged once, and a cluster comes and goes beside it", async ({
  aCluster,
  manager,
  project,
}) => {
  const theirs = userLoadBalancer(project, "theirs");
  garble(project, "load_balancer", "theirs", { labels: null });

  await (await (await aCluster()).provisioned()).remove();

  expect(project.leftovers()).toEqual([`load_balancer ${theirs.id} (theirs)`]);
  expect(manager.logs().match(/^.*unreadable item.*$/gm)).toEqual([expect.stringContaining(`"id":${theirs.id}`)]);
});

test("a machine whose server is unreadable after a restart is neither replaced nor let go, and stops no other", async ({
  aCluster,
  startManager,
  project,
}) => {
  const first = await startManager();
  const cluster = await (await aCluster({ spec: BARE_CLUSTER })).provisioned();
  const [odd, sound] = await Promise.all([cluster.addMachine("odd"), cluster.addMachine("sound")]);
  await Promise.all([odd.ready(), sound.ready()]);
  await first.kill();
  const fault = garble(project, "server", "odd", { private_net: null });
  await startManager();

  await (await cluster.addMachine("new")).ready();
  expect(await odd.condition()).toMatchObject({ status: "True" });
  await Promise.all([odd.delete(), sound.remove()]);
  const { message } = await odd.reaches("UnreadableReply");
  expect(message).toMatch(new RegExp(`server ${serverNamed(project, "odd").id} .* private_net`));
  expect(sent(project, "POST /servers")).toBe(3);

  fault.clear();
  await odd.gone();
  expect(project.servers.map(({ name }) => name)).toEqual(["new"]);
});

test("a cluster whose network and load balancer are unreadable after a restart stays Ready, gets no second ones and keeps its finalizer", async ({
  aCluster,
  startManager,
  project,
  idle,
}) => {
  const first = await startManager();
  const cluster = await (await aCluster()).provisioned();
  await first.kill();
  const [[network], [balancer], writes] = [project.networks, project.loadBalancers, project.writes().length];
  project.asUser("PUT", `/networks/${network.id}`, { name: "renamed" });
  const lists = sent(project, "GET /networks");
  garble(project, "network", "renamed", { labels: null });
  garble(project, "load_balancer", balancer.name, { targets: null });
  const second = await startManager();
  await eventually(() => sent(project, "GET /networks") > lists + 1);
  await idle(second);
  expect(await cluster.condition()).toMatchObject({ status: "True" });

  await cluster.delete();
  await cluster.reaches("UnreadableReply");
  expect(project.writes().slice(writes)).toEqual([]);

  project.faults.clear();
  await cluster.gone();
  expect(project.leftovers()).toEqual([]);
});
