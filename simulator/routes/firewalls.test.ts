import { expect } from "vitest";
import { aServer, test } from "../../test/support/simulator-session.ts";

const rule = (fields) => ({ direction: "in", protocol: "tcp", port: "22", source_ips: ["0.0.0.0/0"], ...fields });

test.for([
  { port: undefined },
  { port: "90-80" },
  { protocol: "icmp" },
  { direction: "out" },
  { source_ips: ["10.0.0.1/8"] },
  { source_ips: ["2001:db8::1/64"] },
])("a rule with %o is refused", async (fields, { api }) => {
  expect(await api.outcome("POST /firewalls", { name: "f", rules: [rule(fields)] })).toBe("422 invalid_input");
});

test("rules come back normalised, and are limited", async ({ api }) => {
  const { firewall } = await api.done("POST /firewalls", {
    name: "f",
    rules: [rule({ source_ips: ["2001:0DB8:0::/48"] })],
  });
  expect(firewall.rules[0]).toMatchObject({ source_ips: ["2001:db8::/48"], destination_ips: [], description: null });
  const setRules = (count, cidrs) => {
    const source_ips = Array.from({ length: cidrs }, (_, index) => `10.0.0.${index}/32`);
    return api.outcome(`POST /firewalls/${firewall.id}/actions/set_rules`, {
      rules: Array(count).fill(rule({ source_ips })),
    });
  };
  expect(await setRules(51, 1)).toBe("422 invalid_input");
  expect(await setRules(1, 101)).toBe("422 invalid_input");
  expect(await setRules(6, 100)).toBe("403 resource_limit_exceeded");
  expect(await setRules(5, 100)).toBe("201");
});

test("a selector applies late, and blocks deletion even without matches", async ({ api }) => {
  const selector = { type: "label_selector", label_selector: { selector: "web" } };
  const { firewall } = await api.done("POST /firewalls", { name: "f", apply_to: [selector] });
  const { server } = (await api.send("POST /servers", aServer("a", { labels: { web: "" } }))).body;
  expect(server.public_net.firewalls).toEqual([]);
  api.clock.advance(20_000);
  expect(api.project.server(server.id).public_net.firewalls).toEqual([{ id: firewall.id, status: "applied" }]);
  const remove = `POST /firewalls/${firewall.id}/actions/remove_from_resources`;
  expect(await api.outcome(remove, { remove_from: [{ type: "server", server: { id: server.id } }] })).toBe(
    "422 firewall_managed_by_label_selector",
  );
  await api.done(`DELETE /servers/${server.id}`);
  expect(await api.outcome(`DELETE /firewalls/${firewall.id}`)).toBe("422 resource_in_use");
  await api.done(remove, { remove_from: [selector] });
  expect(await api.outcome(`DELETE /firewalls/${firewall.id}`)).toBe("204");
});

test("a server takes five firewalls, each once, and only with a public interface", async ({ api }) => {
  const ids = [1, 2, 3, 4, 5, 6].map(
    (index) => api.project.asUser("POST", "/firewalls", { name: `f${index}` }).firewall.id,
  );
  const full = api.addServer("a", { firewalls: ids.slice(1).map((firewall) => ({ firewall })) });
  const hidden = api.addServer("b", {
    networks: [api.addNetwork().id],
    public_net: { enable_ipv4: false, enable_ipv6: false },
  });
  const apply = (firewall, id) =>
    api.outcome(`POST /firewalls/${firewall}/actions/apply_to_resources`, {
      apply_to: [{ type: "server", server: { id } }],
    });
  expect(await apply(ids[0], full.id)).toBe("403 resource_limit_exceeded");
  expect(await apply(ids[1], full.id)).toBe("422 firewall_already_applied");
  expect(await apply(ids[0], hidden.id)).toBe("422 private_net_only_server");
  expect(await apply(ids[0], 1)).toBe("404 firewall_resource_not_found");
});
