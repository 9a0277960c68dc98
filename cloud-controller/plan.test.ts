// The Node controllers together: after a restore, in a large fleet, and beside a Node that cannot be written.
import { test as base, expect, vi } from "vitest";
import { startSimulator } from "../simulator/index.ts";
import { fastClock } from "../test/support/clock.ts";
import { addNetwork, addServer, routesOf } from "../test/support/cloud-controller.ts";
import { eventually } from "../test/support/eventually.ts";
import { NodeFleet } from "../test/support/node-fleet.ts";
import { conditionOf, UNINITIALIZED_TAINT } from "./nodes.ts";

const podCIDRs = ["10.244.0.0/16"];
const node = { addressFamily: "ipv4", zoneLabel: { cloud: "None", robot: "None" }, forwardInternalIPs: true };
const everything = {
  node,
  nodeLifecycle: true,
  route: { podCIDRs },
  nodeIPAM: { podCIDRs, serviceCIDRs: [], maskSize: {} },
};
const taints = [{ key: UNINITIALIZED_TAINT, effect: "NoSchedule" }];

const test = base.extend({
  speed: 100,
  world: async ({ speed }, use) => {
    const clock = fastClock(speed);
    const simulator = await startSimulator({ clock });
    const cloud = simulator.addProject();
    const network = addNetwork(cloud);
    const fleet = new NodeFleet(clock, simulator, cloud, network.id);
    const stop = new AbortController();
    let running = Promise.resolve();
    const start = (plan = everything) => void (running = fleet.run(plan, stop.signal));
    const routed = (name) => eventually(() => conditionOf(fleet.get(name), "NetworkUnavailable")?.status === "False");
    const join = async (name, spec = {}) => {
      const server = addServer(cloud, name, { networks: [network.id] });
      fleet.put(name, { spec: { taints, ...spec } });
      await routed(name);
      return { server, route: `${fleet.get(name).spec.podCIDRs[0]} ${server.private_net[0].ip}` };
    };
    const heard = (pattern) => eventually(() => expect(fleet.events).toContainEqual(expect.stringMatching(pattern)));
    await use({ clock, simulator, cloud, network, fleet, start, join, routed, heard });
    stop.abort();
    await running;
    await simulator.close();
    clock.stop();
  },
});

test("the route of a Node that a restore loses stays until its server goes or its range is needed", async ({
  world,
}) => {
  const { cloud, fleet, start, join, heard } = world;
  start();
  const old = await join("old");
  const restore = fleet.backUp();
  const [first, second] = [await join("first"), await join("second")];

  restore();

  for (const name of ["first", "second"]) await heard(new RegExp(`^${name} RouteKept: `));
  expect(routesOf(cloud)).toEqual([old.route, first.route, second.route]);
  cloud.asUser("DELETE", `/servers/${first.server.id}`);
  await eventually(() => expect(routesOf(cloud)).toEqual([old.route, second.route]));
  const heir = await join("heir", { podCIDRs: [second.route.split(" ")[0]] });
  expect(routesOf(cloud)).toEqual([old.route, heir.route]);
  fleet.delete("old");
  await eventually(() => expect(routesOf(cloud)).toEqual([heir.route]));
});

test("a dead Node that a restore brings back takes no route from the live server that has its range now", async ({
  world,
}) => {
  const { cloud, fleet, start, join, heard } = world;
  start();
  const dead = await join("dead", { podCIDRs: ["10.244.5.0/24"] });
  const restore = fleet.backUp();
  fleet.delete("dead");
  cloud.asUser("DELETE", `/servers/${dead.server.id}`);
  const live = await join("live", { podCIDRs: ["10.244.5.0/24"] });

  restore();

  await heard(/^dead FailedToCreateRoute: Server \d+ no longer exists/);
  expect(routesOf(cloud)).toEqual([live.route]);
  expect(fleet.get("dead")).toBeDefined();
});

test("a Node that a restore takes back to before its Pod range gets the same one again", async ({ world }) => {
  const { fleet, start } = world;
  fleet.put("young");
  const restore = fleet.backUp();
  start({ nodeIPAM: everything.nodeIPAM });
  const ranges = await eventually(() => fleet.get("young").spec.podCIDRs ?? false);

  restore();

  await eventually(() => expect(fleet.get("young").spec.podCIDRs).toEqual(ranges));
});

test("a Node that cannot be written holds up no other, and its back-off holds while it keeps changing", async ({
  world,
}) => {
  const { clock, cloud, fleet, start, join } = world;
  addServer(cloud, "broken");
  fleet.unwritable.add("broken");
  fleet.put("broken", { spec: { taints, podCIDRs: ["10.244.9.0/24"], providerID: `hcloud://${cloud.servers[0].id}` } });
  const startedMs = clock.now();
  start();
  await join("sound");

  for (let index = 0; index < 100; index++) {
    fleet.put("broken", { status: { addresses: [{ type: "Hostname", address: `name-${index}` }] } });
    await clock.sleep(500);
  }

  // The node and the route controller each try eight times in the first minute, and then at most every 48 s.
  const most = 2 * (8 + (clock.now() - startedMs) / 48_000);
  expect(fleet.patches.filter((name) => name === "broken").length).toBeLessThanOrEqual(most);
});

test("says why a Node gets no route or no provider ID", async ({ world }) => {
  const { cloud, network, fleet, start, heard } = world;
  const providerID = `hcloud://${addServer(cloud, "a", { networks: [network.id] }).id}`;
  fleet.put("rangeless", { spec: { providerID } });
  fleet.put("metal", { spec: { providerID: "hrobot://7", podCIDRs: ["10.244.1.0/24"] } });
  fleet.put("plain");
  start({ node, route: { podCIDRs } });

  await heard(/^rangeless RouteSkipped: .*Turn on node IPAM/);
  await heard(/^metal RouteSkipped: .*dedicated server/);
  await heard(/^plain ProviderIDMissing: .*--cloud-provider=external/);
});

test.describe("among 2,000 Nodes", () => {
  // No periodic round falls into the test.
  test.override({ speed: 1 });

  test("one that joins and leaves costs a few look-ups", async ({ world }) => {
    const { cloud, network, fleet, start, routed } = world;
    const [, late] = ["outside", "late"].map((name, index) =>
      addServer(cloud, name, { networks: index ? [network.id] : [] }),
    );
    const outside = `hcloud://${cloud.servers[0].id}`;
    for (let index = 0; index < 2000; index++) {
      fleet.put(`n-${index}`, {
        spec: { providerID: outside, podCIDRs: [`10.244.${index >> 4}.${(index % 16) * 16}/28`] },
      });
    }
    start({ route: { podCIDRs } });
    await eventually(() => fleet.patches.length === 2000);
    const { servers, nodes } = fleet.context;
    const work = [vi.spyOn(servers, "find"), vi.spyOn(servers, "withProviderID"), vi.spyOn(nodes, "list")];

    fleet.put("late", { spec: { providerID: `hcloud://${late.id}`, podCIDRs: ["10.244.200.0/24"] } });
    await routed("late");
    fleet.delete("late");
    await eventually(() => expect(routesOf(cloud)).toEqual([]));

    expect(work.flatMap(({ mock }) => mock.calls).length).toBeLessThan(30);
  });

  test("a token for another project is found out with one pass over them", async ({ world }) => {
    const { fleet, start } = world;
    const status = { conditions: [{ type: "Ready", status: "Unknown" }] };
    for (let index = 1; index <= 2000; index++)
      fleet.put(`n-${index}`, { spec: { providerID: `hcloud://${index}` }, status });
    const find = vi.spyOn(fleet.context.servers, "find");
    start({ nodeLifecycle: true });

    await eventually(() => fleet.events.length >= 2000);
    // Each Node is looked up for itself, and once more in the pass.
    expect(find.mock.calls.length).toBeLessThanOrEqual(2 * 2000);
    expect(fleet.events.filter((event) => !event.includes("AbsenceNotProven"))).toEqual([]);
  });
});
