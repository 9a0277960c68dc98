import { describe, expect } from "vitest";
import {
  allReady,
  BARE_CLUSTER,
  becomes,
  eventually,
  firewallsOn,
  FULL_CLUSTER,
  sent,
  serverNamed,
  SSH_RULE,
  targetNames,
  test,
  userFirewall,
  userNetwork,
  userServer,
} from "../support/scenario/index.ts";

test.override({ clockSpeed: 50 });

const subnets = (project) => project.networks[0].subnets.map((subnet) => subnet.ip_range);
const privately = { publicNetwork: { enableIPv4: false, enableIPv6: false } };

describe.concurrent("an existing network", () => {
  test("gets a subnet of ours, which servers join before they boot, and loses it again", async ({
    aCluster,
    startManager,
    project,
  }) => {
    const first = await startManager();
    const { id } = userNetwork(project, "office", ["10.0.0.0/24"]);
    userServer(project, "database", { networks: [id] });
    const before = project.networks;
    const hcloudNetwork = { enabled: true, existing: { id }, createSubnet: true, subnetCidrBlock: "10.0.5.0/24" };
    const cluster = await (await aCluster({ spec: { hcloudNetwork } })).provisioned();
    const booted = [];
    project.onGuest(({ type, addresses }) => type === "booted" && booted.push(...addresses.private));
    await cluster.addMachine("cp", { controlPlane: true });
    await cluster.addMachine("worker", { spec: privately });
    await allReady(cluster.machines);
    await becomes(() => targetNames(project), ["cp"]);

    expect(subnets(project)).toEqual(["10.0.0.0/24", "10.0.5.0/24"]);
    const addresses = [...booted, project.loadBalancers[0].private_net[0].ip];
    expect(addresses).toEqual(Array(3).fill(expect.stringMatching(/^10\.0\.5\./)));
    await Promise.all(cluster.machines.map((machine) => machine.remove()));
    cluster.machines.length = 0;
    // A manager that has listed nothing yet must not take its own load balancer for a stranger in the subnet.
    await first.kill();
    await cluster.delete();
    await startManager();
    await cluster.gone();
    expect(project.networks).toEqual(before);
  });

  test("is waited for, and so is the chosen one of its several subnets", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const hcloudNetwork = { enabled: true, existing: { name: "office" }, subnetCidrBlock: "10.0.3.0/24" };
    const cluster = await aCluster({ spec: { hcloudNetwork } });
    expect((await cluster.reaches("NetworkNotFound")).message).toContain('"office"');
    const { id } = userNetwork(project, "office", ["10.0.1.0/24", "10.0.2.0/24"]);
    expect((await cluster.reaches("SubnetNotFound")).message).toContain("10.0.1.0/24, 10.0.2.0/24");
    expect(project.writes()).toEqual([]);

    for (const range of ["10.0.3.0/24", "10.0.4.0/24"]) {
      const subnet = { type: "cloud", ip_range: range, network_zone: "eu-central" };
      project.asUser("POST", `/networks/${id}/actions/add_subnet`, subnet);
    }
    await cluster.provisioned();
    const { status } = await (await cluster.addMachine("worker")).ready();
    expect(status.addresses.at(-1).address).toMatch(/^10\.0\.3\./);
    await cluster.remove();
    expect(subnets(project)).toHaveLength(4);
  });
});

describe.concurrent("firewalls", () => {
  test("follow the spec, and the user's own come off again and stay", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const firewalls = { workers: { existing: [{ name: "office" }] } };
    const cluster = await aCluster({ spec: { ...BARE_CLUSTER, firewalls } });
    await cluster.reaches("FirewallNotFound");
    const { id } = userFirewall(project, "office");
    await cluster.provisioned();
    await cluster.addMachine("cp", { controlPlane: true });
    await cluster.addMachine("plain");
    await cluster.addMachine("special", { spec: { firewalls: [{ id }] } });
    await allReady(cluster.machines);
    const state = () => ["cp", "plain", "special"].map((name) => firewallsOn(project, name));
    expect(state()).toEqual([[], ["office"], ["office"]]);
    expect(sent(project, "POST /firewalls/{id}/actions/apply_to_resources")).toBe(0);

    await cluster.patch({ spec: { firewalls: { workers: { existing: null, rules: [SSH_RULE] } } } });
    const own = expect.stringMatching(/^prod-worker-/);
    await becomes(state, [[], [own], ["office", own]]);
    const changes = project.writes().filter(({ route }) => route.startsWith("/firewalls/{id}/actions"));
    expect(changes.map(({ body }) => [body.apply_to?.length, body.remove_from?.length])).toEqual([
      [2, undefined],
      [undefined, 1],
    ]);

    const rules = [{ protocol: "icmp", sourceIPs: ["2001:0db8::/32"] }];
    await cluster.patch({ spec: { firewalls: { workers: { rules } } } });
    await becomes(() => project.firewalls[1].rules.map((rule) => rule.source_ips), [["2001:db8::/32"]]);
    await cluster.patch({ spec: { firewalls: null } });
    await becomes(() => project.firewalls.map(({ name }) => name), ["office"]);
    expect(state()).toEqual([[], [], ["office"]]);
    expect(sent(project, "POST /firewalls/{id}/actions/set_rules")).toBe(1);
    await cluster.remove();
    expect(project.leftovers()).toEqual([`firewall ${id} (office)`]);
  });

  test("that change during a boot reach that server too", async ({ aCluster, manager: _manager, project }) => {
    for (const name of ["old", "new"]) userFirewall(project, name);
    const using = (name) => ({ firewalls: { workers: { existing: [{ name }] } } });
    const cluster = await (await aCluster({ spec: { ...BARE_CLUSTER, ...using("old") } })).provisioned();
    const boot = project.faults.hangAction("create_server");
    const machine = await cluster.addMachine("worker");
    await machine.reaches("ServerStarting");
    await cluster.patch({ spec: using("new") });
    await cluster.ready();
    boot.clear();
    await machine.ready();
    expect(firewallsOn(project, "worker")).toContain("new");
    await becomes(() => firewallsOn(project, "worker"), ["new"]);
  });
});

describe.concurrent("drift", () => {
  test("is repaired on every resource", async ({ aCluster, manager: _manager, project }) => {
    const extra = userFirewall(project, "extra");
    const cluster = await (await aCluster({ spec: FULL_CLUSTER })).provisioned();
    await cluster.addMachine("cp", { controlPlane: true });
    await cluster.addMachine("worker", { spec: { firewalls: [{ name: "extra" }] } });
    await allReady(cluster.machines);
    await becomes(() => targetNames(project), ["cp"]);
    const state = () => ({
      services: project.loadBalancers[0].services,
      algorithm: project.loadBalancers[0].algorithm,
      targets: targetNames(project),
      rules: project.firewalls[1].rules,
      firewalls: firewallsOn(project, "worker"),
      networks: serverNamed(project, "worker").private_net.length,
      groups: project.placementGroups.map(({ name }) => name),
    });
    const before = state();
    const [cp, worker] = ["cp", "worker"].map((name) => ({
      type: "server",
      server: { id: serverNamed(project, name).id },
    }));
    const act = (path, command, body) => project.asUser("POST", `${path}/actions/${command}`, body);
    const [balancer, own] = [`/load_balancers/${project.loadBalancers[0].id}`, project.firewalls[1]];
    act(balancer, "delete_service", { listen_port: 6443 });
    act(balancer, "change_algorithm", { type: "least_connections" });
    act(balancer, "remove_target", cp);
    act(`/firewalls/${own.id}`, "set_rules", { rules: [] });
    for (const { id } of [own, extra]) act(`/firewalls/${id}`, "remove_from_resources", { remove_from: [worker] });
    act(`/servers/${worker.server.id}`, "detach_from_network", { network: project.networks[0].id });
    project.asUser("DELETE", `/placement_groups/${project.placementGroups[0].id}`);

    await becomes(state, before);
    await allReady([cluster, ...cluster.machines]);
  });

  test("makes a deleted network again, with the private endpoint's address", async ({
    aCluster,
    elapse,
    manager: _manager,
    project,
  }) => {
    const controlPlaneLoadBalancer = { region: "fsn1", addressType: "Private" };
    const cluster = await (await aCluster({ spec: { controlPlaneLoadBalancer } })).provisioned();
    const { host } = (await cluster.get()).spec.controlPlaneEndpoint;
    await cluster.addMachine("cp", { controlPlane: true });
    await becomes(() => targetNames(project), ["cp"]);
    const [{ id }] = project.networks;
    const when = ({ body }) => body.network !== id;
    const slow = project.faults.hold("POST /load_balancers/{id}/actions/attach_to_network", {
      beforeEffect: true,
      when,
    });
    project.asUser("DELETE", `/networks/${id}`);
    await slow.reached;
    await elapse(90_000);
    expect(project.networks[0].servers).toEqual([]);
    slow.clear();

    await eventually(() => project.networks[0]?.servers.length === 1);
    await becomes(() => project.loadBalancers[0].private_net.map(({ ip }) => ip), [host]);
    await becomes(() => targetNames(project), ["cp"]);
    expect(project.loadBalancers[0].public_net.enabled).toBe(false);
  });

  test("removes a placement group that left the spec once it is empty", async ({
    aCluster,
    manager: _manager,
    project,
  }) => {
    const spec = { ...BARE_CLUSTER, hcloudPlacementGroups: [{ name: "old" }] };
    const cluster = await (await aCluster({ spec })).provisioned();
    const machine = await cluster.addMachine("worker", { spec: { placementGroupName: "old" } });
    await machine.ready();
    await cluster.patch({ spec: { hcloudPlacementGroups: [{ name: "new" }] } });
    await cluster.ready();
    expect(project.placementGroups).toHaveLength(2);
    await machine.remove();
    await becomes(() => project.placementGroups.map(({ name }) => name), [expect.stringMatching(/^prod-new-/)]);
  });
});
