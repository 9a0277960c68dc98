import { describe, expect } from "vitest";
import { garble } from "../test/support/odd-replies.ts";
import { aServerOf, labelsOf, test } from "../test/support/project-client.ts";
import { aLoadBalancer, aNetwork } from "../test/support/simulator-session.ts";
import { LABEL } from "./ownership.ts";

const UNREADABLE = { code: "unreadable_reply" };
const names = (items) => items.map(({ name }) => name).toSorted();

describe("a list", () => {
  test.for<[string, string, (name: string) => object, object]>([
    ["server", "servers", aServerOf, { private_net: null }],
    ["server", "servers", aServerOf, { public_net: { ipv4: null, ipv6: { ip: "nonsense" } } }],
    ["server", "servers", aServerOf, { created: "yesterday" }],
    ["server", "servers", aServerOf, { id: null }],
    ["load_balancer", "loadBalancers", aLoadBalancer, { labels: null }],
    ["load_balancer", "loadBalancers", aLoadBalancer, { targets: [null] }],
    ["network", "networks", aNetwork, { routes: "none" }],
    ["firewall", "firewalls", (name) => ({ name }), { applied_to: null }],
    ["placement_group", "placementGroups", (name) => ({ name, type: "spread" }), { servers: null }],
  ])("of %ss skips and reports an odd one (%#)", async ([kind, collection, request, fields], { world }) => {
    const { cloud, open, caller } = world;
    for (const name of ["a", "odd", "z"]) cloud.asUser("POST", `/${kind}s`, request(name));
    const reported = [];
    const project = open({ onUnreadable: (item) => reported.push(item) });
    const fault = garble(cloud, kind, "odd", fields);

    await project[collection].load(caller);
    expect(names(project[collection].all())).toEqual(["a", "z"]);
    expect(reported).toMatchObject([{ kind, problem: expect.stringContaining(Object.keys(fields)[0]) }]);
    await expect(project[collection].resolve({ name: "odd" }, caller)).rejects.toMatchObject(UNREADABLE);

    fault.clear();
    await project[collection].load(caller, 0);
    expect(await project[collection].resolve({ name: "odd" }, caller)).toBeDefined();
    expect(await project[collection].resolve({ name: "none" }, caller)).toBeUndefined();
  });

  test("takes new values, null for what is optional, and an odd price", async ({ world }) => {
    const { cloud, open, fill, caller } = world;
    const [{ server_type: type }] = fill(1);
    const prices = [{ location: "mars", price_hourly: null }, ...type.prices];
    const server_type = { ...type, architecture: "riscv", prices };
    garble(cloud, "server", "s-0", { status: "hibernating", volumes: null, rescue_enabled: "?", server_type });
    const { servers } = open();

    await servers.load(caller);

    expect(servers.all()).toMatchObject([
      { status: "hibernating", volumes: undefined, server_type: { prices: [{ location: "fsn1" }] } },
    ]);
  });

  test("that is full and does not say where it ends is not taken for whole", async ({ world }) => {
    world.fill(51);
    world.cloud.faults.alter("GET /servers", (body) => delete body.meta);
    await expect(world.open().servers.load(world.caller)).rejects.toMatchObject({ code: "malformed_reply" });
  });
});

describe("an unreadable resource of ours", () => {
  test("keeps its last readable state, and is neither read nor written", async ({ world }) => {
    const { cloud, open, fill, caller } = world;
    const [{ id }] = fill(1);
    const { servers } = open();
    await servers.load(caller);
    garble(cloud, "server", "s-0", { labels: null });

    await servers.load(caller, 0);

    expect(names(servers.owned(labelsOf("s-0")))).toEqual(["s-0"]);
    await expect(servers.read(id, caller)).rejects.toMatchObject(UNREADABLE);
    await expect(servers.accountFor(labelsOf("s-0"), caller)).rejects.toMatchObject(UNREADABLE);
    await expect(servers.delete(id, caller)).rejects.toMatchObject(UNREADABLE);
    expect(cloud.writes()).toEqual([]);
  });

  test.for([{ private_net: null }, { labels: null }, { labels: null, name: null, id: null }])(
    "that was never cached lets only its owner neither create nor let go: %j",
    async (fields, { world: { cloud, open, caller } }) => {
      cloud.asUser("POST", "/servers", { ...aServerOf("worker"), name: "renamed" });
      garble(cloud, "server", "renamed", fields);
      const { servers, once } = open();
      await servers.load(caller);
      const confirm = (owner) => once.confirm({ labels: labelsOf(owner), intents: [] }, [servers], caller);

      await expect(once.create(servers, aServerOf("worker"), caller)).rejects.toMatchObject(UNREADABLE);
      await expect(confirm("worker")).rejects.toMatchObject(UNREADABLE);

      expect(await confirm("other")).toBe(0);
      await once.create(servers, aServerOf("other"), caller);
      expect(names(cloud.servers)).toEqual(["other", "renamed"]);
    },
  );

  test("that is only borrowed holds its borrower too", async ({ world: { cloud, open, caller } }) => {
    const labels = { [LABEL.borrowedBy]: "cluster", [LABEL.part]: "uid" };
    cloud.asUser("POST", "/load_balancers", aLoadBalancer("theirs", { labels }));
    garble(cloud, "load_balancer", "theirs", { services: null });
    const { loadBalancers, once } = open();
    const holdings = { labels: { [LABEL.clusterID]: "cluster", [LABEL.part]: "uid" }, intents: [] };

    await expect(once.confirm(holdings, [loadBalancers], caller)).rejects.toMatchObject(UNREADABLE);
  });

  test("in the reply to its create is not created again", async ({ world: { cloud, open, caller } }) => {
    const fault = garble(cloud, "server", "worker", { public_net: null });
    const { servers, once } = open();
    const create = () => once.create(servers, aServerOf("worker"), caller);

    for (const _ of [1, 2]) await expect(create()).rejects.toMatchObject(UNREADABLE);
    fault.clear();

    expect(await create()).toMatchObject({ id: cloud.servers[0].id });
    expect(cloud.writes()).toHaveLength(1);
  });

  test("is forgotten once it is proven gone", async ({ world: { cloud, open, fill, caller } }) => {
    const [{ id }] = fill(1);
    garble(cloud, "server", "s-0", { private_net: null });
    const { servers } = open();
    await servers.load(caller);
    cloud.asUser("DELETE", `/servers/${id}`);

    await servers.load(caller, 0);

    expect(await servers.resolve({ id }, caller)).toBeUndefined();
  });
});

test("a direct read that answers with another resource is no answer", async ({ world }) => {
  const [{ id }] = world.fill(1);
  world.cloud.faults.alter("GET /servers/{id}", ({ server }) => (server.id += 1));
  await expect(world.open().servers.read(id, world.caller)).rejects.toMatchObject(UNREADABLE);
});

test("an odd action holds up no other", async ({ world: { cloud, open, caller } }) => {
  const ids = ["a", "b"].map((name) => cloud.asUser("POST", "/networks", aNetwork(name)).network.id);
  const edit = ({ actions }) => {
    for (const action of actions) if (action.resources[0].id === ids[0]) action.status = null;
  };
  cloud.faults.alter("GET /actions", edit, { times: Infinity });
  const { networks } = open();
  const route = { destination: "10.0.9.0/24", gateway: "10.0.0.2" };

  const outcomes = await Promise.allSettled(ids.map((id) => networks.act(id, "add_route", route, caller)));

  expect(outcomes).toMatchObject([{ reason: { code: "action_pending" } }, { status: "fulfilled" }]);
});

describe("the catalogue", () => {
  test("serves the other types, and never says that an odd one does not exist", async ({ world }) => {
    const { cloud, open, caller } = world;
    garble(cloud, "server_type", "cx23", { locations: null });
    const { catalogue } = open();
    const having = (name) => catalogue.serverTypes(caller, (all) => names(all).includes(name));

    expect(names(await having("cx33"))).toContain("cx33");
    expect(names(await having("misspelt"))).toContain("cx33");
    await expect(having("cx23")).rejects.toMatchObject(UNREADABLE);
    await expect(catalogue.serverType("cx23", caller)).rejects.toMatchObject(UNREADABLE);
  });

  test("offers no other image in place of an odd one", async ({ world: { cloud, open, caller } }) => {
    cloud.faults.alter("GET /images", ({ images }) => (images[0].created = null), { times: Infinity });
    await expect(open().catalogue.images({ name: "debian-13" }, caller)).rejects.toMatchObject(UNREADABLE);
  });

  test("names the field of the prices that it cannot read", async ({ world: { cloud, open, caller } }) => {
    cloud.faults.alter("GET /pricing", ({ pricing }) => (pricing.volume.price_per_gb_month = null));
    await expect(open().catalogue.pricing(caller)).rejects.toThrow("volume/price_per_gb_month");
  });
});
