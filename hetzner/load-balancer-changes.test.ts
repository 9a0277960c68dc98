import { expect, test } from "vitest";
import { completeService, loadBalancerChanges } from "./load-balancer-changes.ts";

const server = (id, use_private_ip = false) => ({ type: "server", server: { id }, use_private_ip });
const port = (listen_port, more = {}) => ({ protocol: "tcp", listen_port, destination_port: 30_000, ...more });
const aBalancer = (more = {}) => ({
  public_net: { enabled: true, ipv4: { ip: "192.0.2.1", dns_ptr: "old" }, ipv6: { ip: null } },
  private_net: [],
  load_balancer_type: { name: "lb11", max_targets: 2, max_services: 2 },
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

test("a larger type comes before the additions, and a smaller one after the removals", () => {
  const wanted = { type: "lb21", targets: [server(2), server(3), server(4)], services: [port(443)] };
  expect(commands(aBalancer(), wanted)).toEqual([
    "change_type",
    "add_target 2",
    "remove_target 1",
    "add_target 3",
    "add_target 4",
    "add_service",
    "delete_service",
  ]);
  expect(commands(aBalancer(), { type: "lb01", services: [] })).toEqual(["delete_service", "change_type"]);
});

test("a port makes way first only for lack of room, or for a redirect", () => {
  const full = aBalancer({ services: [port(80), port(81)].map((each) => completeService(each)) });
  expect(commands(full, { services: [port(81), port(82)] })).toEqual(["delete_service", "add_service"]);
  const secure = port(443, { protocol: "https", http: { certificates: [1], redirect_http: true } });
  expect(commands(aBalancer(), { services: [secure] })).toEqual(["delete_service", "add_service"]);
});

test.for([
  [{ interval: 3 }, { interval: 3, timeout: 3 }],
  [{ timeout: 20 }, { interval: 20, timeout: 20 }],
  [
    { interval: 5, timeout: 15 },
    { interval: 5, timeout: 5 },
  ],
  [{ interval: 30 }, { interval: 30, timeout: 10 }],
])("a health check of %j has a timeout within its interval", ([health_check, expected]) => {
  expect(completeService(port(80, { health_check })).health_check).toMatchObject(expected);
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

test("a private load balancer changes its address without becoming public", () => {
  const balancer = aBalancer({
    public_net: { ...aBalancer().public_net, enabled: false },
    private_net: [{ network: 7, ip: "10.0.0.2" }],
    targets: [server(1, true)],
  });
  expect(commands(balancer, { network: { id: 7, ip: "10.0.0.9" }, targets: [server(1, true)] })).toEqual([
    "remove_target 1",
    "detach_from_network",
    "attach_to_network",
    "add_target 1",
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
