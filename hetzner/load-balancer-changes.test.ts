import { expect, test } from "vitest";
import { completeService, loadBalancerChanges } from "./load-balancer-changes.ts";

const server = (id, use_private_ip = false) => ({ type: "server", server: { id }, use_private_ip });
const port = (listen_port, more = {}) => ({ protocol: "tcp", listen_port, destination_port: 30_000, ...more });
const aBalancer = (more = {}) => ({
  public_net: { enabled: true, ipv4: { ip: "192.0.2.1", dns_ptr: "old" }, ipv6: { ip: null } },
  private_net: [],
  load_balancer_type: { name: "lb11", max_targets: 2 },
  algorithm: { type: "round_robin" },
  services: [completeService(port(80, { proxyprotocol: true, health_check: { interval: 5 } }))],
  targets: [server(1)],
  ...more,
});
const commands = (balancer, wanted) =>
  loadBalancerChanges(balancer, wanted).map(({ command, target }) => [command, target?.server.id].join(" ").trim());

test("compares only what is wanted", () => {
  expect(commands(aBalancer(), {})).toEqual([]);
  expect(commands(aBalancer(), { services: [port(80)], targets: [server(1)], type: "lb11" })).toEqual([]);
  expect(commands(aBalancer(), { services: [], keepService: () => true, targets: [], keepTarget: () => true })).toEqual(
    [],
  );
});

test("an update keeps the fields that are not wanted", () => {
  const [change] = loadBalancerChanges(aBalancer(), { services: [port(80, { health_check: { retries: 1 } })] });
  expect(change.body).toMatchObject({ proxyprotocol: true, health_check: { interval: 5, retries: 1 } });
});

test("adds targets while there is room, removes, resizes, and adds the rest", () => {
  const wanted = { type: "lb21", targets: [server(2), server(3), server(4)], services: [port(443)] };
  expect(commands(aBalancer(), wanted)).toEqual([
    "add_target 2",
    "remove_target 1",
    "delete_service",
    "change_type",
    "add_service",
    "add_target 3",
    "add_target 4",
  ]);
});

test("moves targets to the private network one by one", () => {
  const wanted = { network: { id: 7 }, publicInterface: false, targets: [server(1, true), server(2, true)] };
  expect(commands(aBalancer({ targets: [server(1), server(2)] }), wanted)).toEqual([
    "attach_to_network",
    "remove_target 1",
    "add_target 1",
    "remove_target 2",
    "add_target 2",
    "disable_public_interface",
  ]);
});

test("a private load balancer changes its address in the order that Hetzner accepts", () => {
  const balancer = aBalancer({
    public_net: { ...aBalancer().public_net, enabled: false },
    private_net: [{ network: 7, ip: "10.0.0.2" }],
    targets: [server(1, true)],
  });
  expect(commands(balancer, { network: { id: 7, ip: "10.0.0.9" }, targets: [server(1, true)] })).toEqual([
    "enable_public_interface",
    "remove_target 1",
    "detach_from_network",
    "attach_to_network",
    "add_target 1",
    "disable_public_interface",
  ]);
});

test("the expected results leave nothing to change", () => {
  const wanted = {
    algorithm: "least_connections",
    reverseDNS: { ipv4: "new.example.com", ipv6: "none.example.com" },
    targets: [server(2)],
    services: [port(80, { protocol: "https", http: { certificates: [2, 1] } }), port(81, { protocol: "http" })],
  };
  const changes = loadBalancerChanges(aBalancer(), wanted);
  expect(changes).toHaveLength(6);
  expect(
    commands(
      changes.reduce((balancer, change) => change.expect(balancer), aBalancer()),
      wanted,
    ),
  ).toEqual([]);
});
