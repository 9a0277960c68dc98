import { expect } from "vitest";
import { eventually } from "../support/fixtures.ts";
import { commandsIn, targetsOf, test } from "../support/service-cluster.ts";
import { aLoadBalancer, aServer, aService } from "../support/simulator-session.ts";

const hosted = { allowedLoadBalancerNames: ["mine"] };
const addBalancer = (project, fields) =>
  project.asUser("POST", "/load_balancers", aLoadBalancer("mine", { labels: { team: "web" }, ...fields }))
    .load_balancer;
const resetLabels = (project, { id }) => project.asUser("PUT", `/load_balancers/${id}`, { labels: { team: "web" } });

test.concurrent("a warning names each port and target of the user's that goes, and none of the Service's", async ({
  cluster,
  project,
}) => {
  const [node] = [await cluster.addNode(), await cluster.addNode()];
  const { server } = project.asUser("POST", "/servers", aServer("stranger"));
  const targets = [{ type: "server", server: { id: server.id } }];
  const { id } = addBalancer(project, { services: [aService(22), aService(80)], targets });
  await cluster.start({ hosted });
  await cluster.addService("web", { name: "mine" });
  await cluster.served("web");

  await cluster.patch("web", { spec: { ports: [{ port: 81 }] } });
  await cluster.removeNode(node);
  await cluster.idle();
  expect(await cluster.warnings("web")).toEqual([
    expect.stringMatching(new RegExp(`^BorrowedSettingsReplaced: .*: target server ${server.id}, port 80, port 22\\.`)),
  ]);

  project.asUser("POST", `/load_balancers/${id}/actions/add_service`, aService(23));
  await cluster.warned("web", /BorrowedSettingsReplaced: .*: port 23\./);
});

test.concurrent.for(["at once", "after they are put back"])(
  "a load balancer whose labels were reset is handed back when its Service goes %s",
  async (when, { cluster, project }) => {
    cluster.addNetwork();
    await cluster.addNode();
    const mine = addBalancer(project);
    await cluster.start({ hosted });
    await cluster.addService("web", { name: "mine", "use-private-ip": "true" });
    await cluster.served("web");
    await cluster.stop();
    resetLabels(project, mine);
    if (when === "at once") await cluster.patch("web", { spec: { type: "ClusterIP" } });
    await cluster.start({ hosted });
    if (when !== "at once") await cluster.served("web");
    await cluster.remove("web");
    expect(project.loadBalancers).toEqual([mine]);
  },
);

test.concurrent.for([{ name: "mine" }, {}])(
  "a warning says that a load balancer stays when nothing proves it the Service's, with %j",
  async (annotations, { cluster, project }) => {
    await cluster.addNode();
    if (annotations.name) addBalancer(project);
    await cluster.start({ hosted });
    await cluster.addService("web", annotations);
    const balancer = await cluster.served("web");
    await cluster.stop();
    resetLabels(project, balancer);
    const writes = project.writes().length;
    await cluster.start({ hosted: {} });
    await cluster.remove("web");
    await cluster.warned("web", /LoadBalancerKept: .*lost its labels/);
    expect(project.writes().slice(writes)).toEqual([]);
  },
);

test.concurrent("Nodes that its label selector holds are not added again", async ({ cluster, project }) => {
  const selected = [];
  for (let index = 0; index < 13; index += 1) selected.push(await cluster.addNode());
  for (const { id, labels } of selected) project.asUser("PUT", `/servers/${id}`, { labels: { ...labels, edge: "" } });
  const other = await cluster.addNode();
  addBalancer(project, { targets: [{ type: "label_selector", label_selector: { selector: "edge" } }] });
  await eventually(() => expect(project.loadBalancers[0].targets[0].targets).toHaveLength(13));
  await cluster.start({ hosted });
  await cluster.addService("web", { name: "mine" });
  expect(targetsOf(await cluster.served("web"))).toEqual([other.id, "edge"]);
  await cluster.idle();
  expect(await cluster.warnings("web")).toEqual([]);
});

test.concurrent("a private Service's ports are never on a public interface that is borrowed", async ({
  cluster,
  project,
}) => {
  cluster.addNetwork();
  await cluster.addNode();
  const mine = addBalancer(project);
  await cluster.start({ hosted });
  await cluster.addService("web", { name: "mine", "disable-public-network": "true" });
  await cluster.served("web");
  await cluster.remove("web");
  expect(commandsIn(project.writes()).filter((command) => /service|public/.test(command))).toEqual([
    "disable_public_interface",
    "add_service",
    "delete_service",
    "enable_public_interface",
  ]);
  expect(project.loadBalancers).toEqual([mine]);
});

test.concurrent("one that came without a public interface is handed back without", async ({ cluster, project }) => {
  cluster.addNetwork();
  await cluster.addNode();
  const mine = addBalancer(project, { public_interface: false });
  await cluster.start({ hosted });
  await cluster.addService("web", { name: "mine" });
  await cluster.served("web");
  await cluster.remove("web");
  expect(commandsIn(project.writes())).not.toContain("enable_public_interface");
  expect(project.loadBalancers).toEqual([mine]);
});
