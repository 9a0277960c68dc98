import { describe, expect } from "vitest";
import { aLoadBalancer, aNetwork, aServer, test } from "../test/support/simulator-session.ts";
import { eventually } from "../test/support/eventually.ts";

describe("tokens and budget", () => {
  test("a token sees one project, and can be read-only or revoked", async ({ api }) => {
    const { id } = api.addServer("one");
    const readOnly = api.project.addToken({ readOnly: true });
    expect(await api.outcome(`GET /servers/${id}`, undefined, api.simulator.addProject().token)).toBe("404 not_found");
    expect(await api.outcome(`GET /servers/${id}`, undefined, readOnly)).toBe("200");
    expect(await api.outcome(`DELETE /servers/${id}`, undefined, readOnly)).toBe("401 token_readonly");
    api.project.revokeToken(readOnly);
    expect(await api.outcome("GET /servers", undefined, readOnly)).toBe("401 unauthorized");
    expect(api.project.requestCounts()).toEqual({ "GET /servers/{id}": 1, "DELETE /servers/{id}": 1 });
  });

  test("all tokens share a bucket that refills at one request a second", async ({ api }) => {
    api.project.budget.spend(3598);
    await api.send("GET /locations", undefined, api.project.addToken());
    const { headers } = await api.send("GET /locations");
    const shown = ["Limit", "Remaining", "Reset"].map((name) => Number(headers.get(`RateLimit-${name}`)));
    expect(shown).toEqual([3600, 0, api.clock.now() / 1000 + 3600]);
    const refused = await api.send("GET /locations");
    expect(refused.status).toBe(429);
    expect(refused.body.error.message).toContain(`'${api.project.token.slice(0, 32)}...'`);
    api.clock.advance(1000);
    expect(await api.outcome("GET /locations")).toBe("200");
  });

  test.for([
    [true, "429 rate_limit_exceeded"],
    [false, "200"],
  ])("refusalCostsRequest %s", async ([costs, outcome], { api }) => {
    api.simulator.switches.refusalCostsRequest = costs;
    api.project.budget.spend();
    api.clock.advance(600);
    await api.send("GET /locations");
    api.clock.advance(600);
    expect(await api.outcome("GET /locations")).toBe(outcome);
  });

  test("a foreign consumer drains the bucket until it stops", ({ api }) => {
    const stop = api.project.budget.consume(11);
    api.clock.advance(100_000);
    stop();
    api.clock.advance(5000);
    expect(api.project.budget.remaining).toBe(2605);
  });

  test("the log names what was written, and omits user data and the user's own calls", async ({ api }) => {
    api.addNetwork();
    const { server } = await api.done("POST /servers", aServer("one", { user_data: "secret" }));
    await api.send("POST /servers", aServer("one"));
    expect(api.project.requests).toMatchObject([
      { route: "/servers", status: 201, written: [server.id], body: { name: "one" } },
      { status: 409, errorCode: "uniqueness_error", written: [] },
    ]);
    expect(JSON.stringify(api.project.requests)).not.toContain("secret");
    expect(api.project.userData(server.id)).toBe("secret");
    expect(api.project.refusedCreates()).toHaveLength(1);
  });

  test.for([
    ["GET /datacenters", undefined, "410 deprecated_api_endpoint"],
    ["GET /actions", undefined, "410 deprecated_api_endpoint"],
    ["PATCH /servers", {}, "405 method_not_allowed"],
    ["GET /servers/undefined", undefined, "404 not_found"],
    ["POST /servers", "text", "400 json_error"],
    ["GET /servers?status=booting", undefined, "422 invalid_input"],
    ["GET /servers?sort=status", undefined, "422 invalid_input"],
    ["GET /servers?page=0", undefined, "422 invalid_input"],
  ])("refuses %s", async ([request, body, outcome], { api }) => {
    expect(await api.outcome(request, body)).toBe(outcome);
  });
});

describe("lists", () => {
  const names = async (api, query) => (await api.send(`GET /servers?${query}`)).body.servers.map(({ name }) => name);

  test("pages hold 25 or at most 50, and a deletion between two hides a live server", async ({ api }) => {
    const [first] = Array.from({ length: 52 }, (_, index) => api.addServer(`s${index}`));
    expect(await names(api, "")).toHaveLength(25);
    expect(await names(api, "per_page=100")).toHaveLength(25);
    api.project.faults.before("GET /servers", () => api.project.asUser("DELETE", `/servers/${first.id}`), {
      when: ({ query }) => query.get("page") === "2",
    });
    expect((await names(api, "sort=id:asc&per_page=50")).at(-1)).toBe("s49");
    expect(await names(api, "sort=id:asc&per_page=50&page=2")).toEqual(["s51"]);
    api.simulator.switches.nullTotals = true;
    expect((await api.send("GET /servers")).body.meta.pagination).toMatchObject({ next_page: 2, total_entries: null });
  });

  test("selectors, names and statuses filter", async ({ api }) => {
    api.addServer("a", { labels: { "x.io/k": "1", e: "" } });
    api.addServer("b", { labels: { "x.io/k": "2" }, start_after_create: false });
    api.addServer("c");
    const select = async (text) => (await names(api, `sort=name&label_selector=${encodeURIComponent(text)}`)).join("");
    const expected = {
      "x.io/k": "ab",
      "!x.io/k": "c",
      "x.io/k=1": "a",
      "x.io/k==2": "b",
      "x.io/k!=1": "bc",
      "e=": "a",
      "x.io/k in (1, 2),!e": "b",
      "x.io/k notin (1,2)": "c",
      constructor: "",
    };
    for (const [text, found] of Object.entries(expected)) expect(await select(text), text).toBe(found);
    for (const text of ["a=b,", "a in ()", "a=b c", "a in (b"]) {
      expect(await api.outcome(`GET /servers?label_selector=${encodeURIComponent(text)}`), text).toBe(
        "422 invalid_input",
      );
    }
    expect(await names(api, "status=off&status=starting")).toEqual(["b"]);
    expect(await names(api, "name=c")).toEqual(["c"]);
    expect(await names(api, "")).toEqual(["c", "b", "a"]);
  });

  test("labels are checked, and a PUT replaces them all", async ({ api }) => {
    const { id } = api.addServer("a", { labels: { old: "1" } });
    for (const labels of [{ a: "x".repeat(64) }, { "-a": "" }, { a: "b/c" }, { "hetzner.cloud/a": "" }, { a: null }]) {
      expect(await api.outcome(`PUT /servers/${id}`, { name: "renamed", labels })).toBe("422 invalid_input");
    }
    await api.done(`PUT /servers/${id}`, { labels: { fresh: "2" } });
    expect(api.project.servers.map(({ name, labels }) => [name, labels])).toEqual([["a", { fresh: "2" }]]);
  });

  test("a new resource can be listed late while its name is already taken", async ({ api }) => {
    api.simulator.timing.listingMs = 5000;
    const { body } = await api.send("POST /servers", aServer("a"));
    expect(await names(api, "name=a")).toEqual([]);
    expect(await api.outcome(`GET /servers/${body.server.id}`)).toBe("200");
    expect(await api.outcome("POST /servers", aServer("a"))).toBe("409 uniqueness_error");
    api.clock.advance(5000);
    expect(await names(api, "name=a")).toEqual(["a"]);
  });

  test("action IDs beyond 25 are dropped silently", async ({ api }) => {
    for (let index = 0; index < 14; index++) api.addServer(`s${index}`);
    const { body } = await api.send(`GET /actions?${api.project.actions.map(({ id }) => `id=${id}`).join("&")}`);
    expect([api.project.actions.length, body.actions.length]).toEqual([28, 25]);
  });
});

describe("request faults", () => {
  test.for([
    ["POST /servers", aServer("a")],
    ["POST /load_balancers", aLoadBalancer("a")],
    ["POST /networks", aNetwork("a")],
    ["POST /firewalls", { name: "a" }],
    ["POST /placement_groups", { name: "a", type: "spread" }],
  ])("%s takes effect although its reply is lost", async ([route, body], { api }) => {
    api.project.faults.dropReply(route);
    await expect(api.send(route, body)).rejects.toThrow("fetch failed");
    expect(await api.outcome(route, body)).toBe("409 uniqueness_error");
  });

  test("an error comes before the effect, and a bare 504 after it", async ({ api }) => {
    api.simulator.faults.fail("POST *", { code: "brand_new_code", times: 2 });
    for (const _ of [1, 2]) expect(await api.outcome("POST /networks", aNetwork("a"))).toBe("422 brand_new_code");
    expect(api.project.isEmpty()).toBe(true);
    api.project.faults.gatewayTimeout("POST /networks");
    expect(await api.send("POST /networks", aNetwork("a"))).toMatchObject({
      status: 504,
      body: { text: expect.stringContaining("<html>") },
    });
    expect(api.project.leftovers()).toEqual([expect.stringMatching(/^network \d+ \(a\)$/)]);
  });

  test.for([
    [false, 1],
    [true, 0],
  ])("a held request waits for its release (beforeEffect %s)", async ([beforeEffect, count], { api }) => {
    const fault = api.project.faults.hold("POST /servers", { beforeEffect });
    const outcome = api.outcome("POST /servers", aServer("a"));
    await fault.reached;
    expect([api.project.servers.length, api.project.requests[0].status]).toEqual([count, 0]);
    fault.clear();
    expect([await outcome, api.project.servers.length]).toEqual(["201", 1]);
  });

  test("a hanging request has no effect", async ({ api }) => {
    const fault = api.project.faults.hang("*", { times: Infinity });
    const reply = api.send("POST /servers", aServer("a"));
    await fault.reached;
    api.project.faults.clear();
    await expect(reply).rejects.toThrow("fetch failed");
    expect((await api.send("GET /servers")).body.servers).toEqual([]);
  });

  test("replies wait for replyMs on the clock", async ({ api }) => {
    api.simulator.timing.replyMs = 100;
    const outcome = api.outcome("GET /servers");
    await eventually(() => expect(api.project.requests).toMatchObject([{ status: 0 }]));
    api.clock.advance(100);
    expect(await outcome).toBe("200");
  });

  test("a fault on a misspelt route is refused", ({ api }) => {
    expect(() => api.project.faults.fail("GET /server")).toThrow("No route matches");
  });
});
