import { once } from "node:events";
import { get } from "node:http";
import { text } from "node:stream/consumers";
import { expect } from "vitest";
import { parse } from "yaml";
import { test } from "../test/support/simulator-session.ts";

test("the metadata service answers for the chosen server", async ({ api }) => {
  const read = async (path) => parse(await (await fetch(api.simulator.metadataUrl + path)).text());
  const network = api.addNetwork().id;
  const { id } = api.addServer("a", { networks: [network], location: "hel1" });
  expect((await fetch(api.simulator.metadataUrl)).status).toBe(404);
  api.project.serveMetadata(id);
  expect(await read("")).toMatchObject({ hostname: "a", region: "eu-central", "availability-zone": "hel1-dc2" });
  expect(await read("/instance-id")).toBe(id);
  expect(await read("/private-networks")).toMatchObject([
    { ip: "10.0.0.2", network_id: network, subnet: "10.0.0.0/24" },
  ]);
});

test("a server that asks from its own address reads about itself", async ({ api }) => {
  const servers = [api.addServer("a"), api.addServer("b")];
  api.project.serveMetadata(servers[0].id);

  for (const { id, public_net } of servers) {
    const request = get(`${api.simulator.metadataUrl}/instance-id`, { localAddress: public_net.ipv4.ip });
    const [reply] = await once(request, "response");
    expect(parse(await text(reply))).toBe(id);
  }
});
