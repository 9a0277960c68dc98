import { expect } from "vitest";
import { aNetwork, aServer, aSubnet, test } from "../../test/support/simulator-session.ts";

const route = (destination, gateway = "10.0.0.2") => ({ destination, gateway });

test.for([
  ["a public range", { ip_range: "8.0.0.0/8" }],
  ["a range below /24", { ip_range: "10.0.0.0/25", subnets: [] }],
  ["a subnet outside", { subnets: [aSubnet("10.1.0.0/24")] }],
  ["overlapping subnets", { subnets: [aSubnet("10.0.0.0/23"), aSubnet("10.0.1.0/24")] }],
  ["two zones", { subnets: [aSubnet("10.0.0.0/24"), aSubnet("10.0.1.0/24", { network_zone: "us-east" })] }],
  ["a route into a subnet", { routes: [route("10.0.0.128/25")] }],
  ["overlapping routes", { routes: [route("10.244.0.0/16"), route("10.244.1.0/24")] }],
  ["a reserved gateway", { routes: [route("0.0.0.0/0", "10.0.0.1")] }],
  ["a public destination", { routes: [route("100.64.0.0/24")] }],
])("a network with %s is refused", async ([, fields], { api }) => {
  expect(await api.outcome("POST /networks", aNetwork("n", fields))).toBe("422 invalid_input");
});

test("changes to one network conflict, and it holds 100 routes and 50 subnets", async ({ api }) => {
  const routes = Array.from({ length: 99 }, (_, index) => route(`10.244.${index}.0/24`));
  const subnets = Array.from({ length: 50 }, (_, index) => aSubnet(`10.0.${index}.0/24`));
  const actions = `POST /networks/${api.addNetwork("n", { routes, subnets }).id}/actions`;
  expect(await api.outcome(`${actions}/add_route`, route("0.0.0.0/0"))).toBe("201");
  expect(await api.outcome(`${actions}/add_route`, route("10.245.0.0/24"))).toBe("409 conflict");
  api.clock.advance(1000);
  expect(await api.outcome(`${actions}/add_route`, route("10.245.0.0/24"))).toBe("403 resource_limit_exceeded");
  expect(await api.outcome(`${actions}/add_subnet`, aSubnet("10.0.99.0/24"))).toBe("403 resource_limit_exceeded");
});

test("members get the lowest free address of a subnet in their zone", async ({ api }) => {
  const { id } = api.addNetwork("n", { subnets: [aSubnet("10.0.0.0/24"), aSubnet("10.0.1.0/30")] });
  const join = (name) => api.addServer(name, { networks: [id] });
  const members = ["a", "b", "c"].map(join);
  expect(members.map(({ private_net }) => private_net[0].ip)).toEqual(["10.0.1.1", "10.0.1.2", "10.0.0.2"]);
  const attach = `POST /servers/${api.addServer("d").id}/actions/attach_to_network`;
  expect(await api.outcome(attach, { network: id, ip: "10.0.0.2" })).toBe("422 ip_not_available");
  expect(await api.outcome(attach, { network: id, ip_range: "10.0.1.0/30" })).toBe("422 no_subnet_available");
  const abroad = aServer("e", { networks: [id], server_type: "ccx13", location: "ash" });
  expect(await api.outcome("POST /servers", abroad)).toBe("422 no_subnet_available");
  expect(await api.outcome(`POST /networks/${id}/actions/delete_subnet`, { ip_range: "10.0.1.0/30" })).toBe(
    "422 service_error",
  );
  api.project.asUser("DELETE", `/servers/${members[0].id}`);
  expect(join("f").private_net[0].ip).toBe("10.0.1.1");
});

test("a full network fails the attach, or by a switch the create", async ({ api }) => {
  api.simulator.limits.networkMembers = 1;
  const { id } = api.addNetwork();
  api.addLoadBalancer("lb", { network: id });
  await api.done("POST /servers", aServer("a", { networks: [id] }));
  expect(api.project.servers).toMatchObject([{ status: "running", private_net: [] }]);
  api.simulator.switches.fullNetworkFailsAttach = false;
  expect(await api.outcome("POST /servers", aServer("b", { networks: [id] }))).toBe("403 resource_limit_exceeded");
});

test("deleting a network detaches its members", async ({ api }) => {
  const { id } = api.addNetwork();
  api.addServer("a", { networks: [id] });
  api.addLoadBalancer("lb", { network: id });
  expect(await api.outcome(`DELETE /networks/${id}`)).toBe("204");
  expect([...api.project.servers, ...api.project.loadBalancers].map(({ private_net }) => private_net)).toEqual([
    [],
    [],
  ]);
});
