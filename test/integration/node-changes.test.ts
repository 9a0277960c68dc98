// What the standalone controllers do when servers are renamed, replaced or detached, and when Hetzner refuses.
import { afterAll, beforeAll, beforeEach, describe, expect } from "vitest";
import { conditionOf, nodes, UNINITIALIZED_TAINT } from "../../cloud-controller/nodes.ts";
import { type ApiServer, startApiServer } from "../support/api-server.ts";
import {
  addNetwork,
  addServer,
  clearCluster,
  installCloudController,
  nodeNamed,
  registerNode,
  routesOf,
  taintsOf,
  whenEvent,
  whenInitialized,
} from "../support/cloud-controller.ts";
import { eventually } from "../support/fixtures.ts";
import { allowSigningRequests, decisionOn, servingRequest, submit } from "../support/signing-requests.ts";
import { standaloneTest } from "../support/standalone.ts";

let api: ApiServer;
let shipped;

beforeAll(async () => {
  api = await startApiServer();
  [shipped] = await Promise.all([installCloudController(api), allowSigningRequests(api)]);
});
beforeEach(() => clearCluster(api));
afterAll(() => api.stop());

const test = standaloneTest(() => shipped).extend({
  routing: async ({ project, start }, use) => {
    const network = addNetwork(project);
    const env = { HCLOUD_NETWORK: "pods", HCLOUD_NETWORK_DISABLE_ATTACHED_CHECK: "true" };
    const member = (name) => addServer(project, name, { networks: [network.id] });
    const join = async (name, podCIDR) => {
      const server = member(name);
      await registerNode(api, name, { podCIDR });
      await eventually(async () => expect(await unavailable(name)).toBe("False"));
      return { ...server, ip: server.private_net[0].ip, route: `${podCIDR} ${server.private_net[0].ip}` };
    };
    await use({ network, member, join, start: () => start(env, ["--cluster-cidr=10.244.0.0/16"]) });
  },
});
test.override({ clockSpeed: 200 });

const hasEvent = (name, pattern) => whenEvent(api, name, pattern);
const unavailable = async (name) => conditionOf(await nodeNamed(api, name), "NetworkUnavailable")?.status;
const providerIDOf = async (name) => (await whenInitialized(api, name)).spec.providerID;
const decided = (name, decision) => eventually(async () => expect(await decisionOn(api, name)).toBe(decision));

describe("routes", () => {
  test("one that cannot be removed is named and tried rarely, while others come and go", async ({
    project,
    routing,
    clock,
  }) => {
    await routing.start();
    const [stuck, other] = [await routing.join("stuck", "10.244.0.0/24"), await routing.join("other", "10.244.1.0/24")];
    const when = ({ body }) => body.gateway === stuck.ip;
    const fault = project.faults.fail("POST /networks/{id}/actions/delete_route", { times: Infinity, when });
    const startedMs = clock.now();
    for (const name of ["stuck", "other"]) await api.kube.delete(nodes, { name });

    const joined = await routing.join("new", "10.244.2.0/24");

    await hasEvent("stuck", /FailedToDeleteRoute: The stale route 10.244.0.0\/24 via \S+ cannot be removed/);
    await eventually(() => expect(routesOf(project)).not.toContain(other.route));
    routing.member("heir");
    await registerNode(api, "heir", { podCIDR: "10.244.0.0/24" });
    await hasEvent("heir", /FailedToCreateRoute: The stale route 10.244.0.0\/24 via \S+ cannot be removed/);
    for (let index = 0; index < 20; index++)
      await api.kube.delete(nodes, (await registerNode(api, `brief-${index}`)).metadata);
    expect(fault.hits).toBeLessThanOrEqual(9 + (clock.now() - startedMs) / 240_000);
    expect(routesOf(project)).toEqual([stuck.route, joined.route]);
    fault.clear();
    await eventually(async () => expect(await unavailable("heir")).toBe("False"));
  });

  test("one that cannot be added holds up no other", async ({ project, routing }) => {
    const when = ({ body }) => body.destination === "10.244.0.0/24";
    project.faults.fail("POST /networks/{id}/actions/add_route", { times: Infinity, when });
    routing.member("a-unlucky");
    await registerNode(api, "a-unlucky", { podCIDR: "10.244.0.0/24" });
    await routing.start();
    await hasEvent("a-unlucky", /FailedToCreateRoute: Hetzner answered .*add_route/);

    const { route } = await routing.join("lucky", "10.244.1.0/24");

    expect(routesOf(project)).toEqual([route]);
  });

  test.for(["while it runs", "while it is down"])(
    "the route of a Ready Node goes when its server is replaced and a stranger takes the address, %s",
    async (when, { project, routing }) => {
      const running = await routing.start();
      const [worker, witness] = [
        await routing.join("worker", "10.244.0.0/24"),
        await routing.join("witness", "10.244.1.0/24"),
      ];
      if (when === "while it is down") await running.stop();

      project.asUser("DELETE", `/servers/${worker.id}`);
      expect(routing.member("stranger").private_net[0].ip).toBe(worker.ip);
      routing.member("worker");
      if (when === "while it is down") await routing.start();

      await eventually(() => expect(routesOf(project)).toEqual([witness.route]));
      await hasEvent("worker", /ServerGone: Server \d+ no longer exists.* Delete the Node/);
      await eventually(async () => expect(await unavailable("worker")).toBe("True"));
    },
  );

  test("the route of a server that leaves the network goes, and returns with it", async ({ project, routing }) => {
    await routing.start();
    const worker = await routing.join("worker", "10.244.0.0/24");
    const network = routing.network.id;

    project.asUser("POST", `/servers/${worker.id}/actions/detach_from_network`, { network });
    expect(routing.member("stranger").private_net[0].ip).toBe(worker.ip);

    await eventually(() => expect(routesOf(project)).toEqual([]));
    await hasEvent("worker", /is not attached to network/);
    project.asUser("POST", `/servers/${worker.id}/actions/attach_to_network`, { network, ip: "10.0.0.50" });
    await eventually(() => expect(routesOf(project)).toEqual(["10.244.0.0/24 10.0.0.50"]));
  });
});

describe("names", () => {
  test.for([0, 60])(
    "a Node is the only server that fits its name however that is spelt, beside %i others",
    async (others, { simulator, project, start }) => {
      for (let index = 0; index < others; index++) addServer(project, `other-${index}`);
      const account = simulator.robot.addAccount();
      const metal = account.addServer({ server_name: "Metal.example.com" });
      await start({ ROBOT_ENABLED: "true", ROBOT_USER: account.user, ROBOT_PASSWORD: account.password });
      await eventually(() => project.requests.length > 0);
      for (const name of ["exact.example.com", "twin.a.example.com", "twin.b.example.com", "far.example.com"])
        addServer(project, name);
      const spellings = {
        "worker-a": "worker-a.example.com",
        "worker-b.example.com": "worker-b",
        "worker-c": "Worker-C",
        exact: "exact",
      };
      const servers = Object.values(spellings).map((name) => addServer(project, name));

      for (const name of [...Object.keys(spellings), "metal", "twin", "far.example.org"]) await registerNode(api, name);

      for (const [index, name] of Object.keys(spellings).entries())
        expect(await providerIDOf(name)).toBe(`hcloud://${servers[index].id}`);
      expect(await providerIDOf("metal")).toBe(`hrobot://${metal.server_number}`);
      await hasEvent("twin", /Several servers are named twin: twin.a.example.com, twin.b.example.com/);
      await hasEvent("far.example.org", /has no server named/);
      await registerNode(api, "worker-a.example");
      await hasEvent("worker-a.example", /and that is Node worker-a\./);
      expect(await taintsOf(api, "worker-a.example")).toEqual([UNINITIALIZED_TAINT]);
      await submit(
        api,
        "short",
        await servingRequest("worker-a", ["worker-a.example.com", servers[0].public_net.ipv4.ip]),
      );
      await decided("short", "Approved");
    },
  );

  test("a --node-ip elsewhere in the server's /64 is the Node's address", async ({ project, start }) => {
    const nodeIP = addServer(project, "worker").public_net.ipv6.ip.replace("/64", "beef");
    await registerNode(api, "worker", { nodeIP });
    await start({ HCLOUD_INSTANCES_ADDRESS_FAMILY: "ipv6" });

    expect((await whenInitialized(api, "worker")).status.addresses[0]).toEqual({ type: "ExternalIP", address: nodeIP });
  });

  test("a renamed server's kubelet gets its certificate, and a request that must wait says why", async ({
    project,
    start,
  }) => {
    const [renamed, victim] = [addServer(project, "worker"), addServer(project, "victim")];
    for (const [name, { id }] of Object.entries({ worker: renamed, victim, impostor: victim }))
      await registerNode(api, name, { providerID: `hcloud://${id}`, initialized: true });
    project.asUser("PUT", `/servers/${renamed.id}`, { name: "renamed" });
    await submit(api, "renamed", await servingRequest("worker", ["renamed", renamed.public_net.ipv4.ip]));
    await submit(api, "stolen", await servingRequest("impostor", [victim.public_net.ipv4.ip]));
    await submit(api, "unknown", await servingRequest("nobody", ["nobody"]));
    await start({}, ["--controllers=csr-approval"]);

    await decided("renamed", "Approved");
    await hasEvent("stolen", /InstanceLookupFailed: .*may be the server of Node victim/);
    await hasEvent("unknown", /InstanceLookupFailed: The project has no server named nobody/);
    expect([await decisionOn(api, "stolen"), await decisionOn(api, "unknown")]).toEqual(["Pending", "Pending"]);
  });
});
