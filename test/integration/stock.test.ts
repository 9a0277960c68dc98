// Getting a server when Hetzner is short of them, or has changed what it offers.
import { describe, expect } from "vitest";
import { allReady, eventually, test } from "../support/scenario/index.ts";
import { TestPool } from "../support/scenario/pool.ts";

const MINUTE_MS = 60_000;
const placesOf = (project) =>
  project.servers.map(({ server_type: type, location }) => `${type.name} in ${location.name}`).toSorted();
const reasonsOf = (members) =>
  members.map(({ status }) => status?.conditions.find(({ type }) => type === "Ready").reason).toSorted();

describe.concurrent("stock", () => {
  test.override({ clockSpeed: 60 });

  test("machines wait out half an hour without stock in their failure domain, and recover alone", async ({
    manager: _manager,
    aCluster,
    project,
    simulator,
    clock,
    elapse,
  }) => {
    const cluster = await (await aCluster()).provisioned();
    const restocks = [
      simulator.catalogue.sellOut("cx23", "fsn1", { message: "server location disabled" }),
      simulator.catalogue.sellOut("cx33", "fsn1", { message: "error during placement" }),
    ];
    const machines = await cluster.addMachines("w", 3, {
      failureDomain: "fsn1",
      spec: { fallbackTypes: ["cx33"], fallbackLocations: ["nbg1"] },
    });

    await elapse(30 * MINUTE_MS);
    for (const machine of machines)
      expect((await machine.reaches("WaitingForCapacity")).message).toContain("cx23 in fsn1, cx33 in fsn1");
    const tries = project
      .refusedCreates()
      .filter(({ body }) => body.server_type === "cx23")
      .map(({ time }) => time);
    const gaps = tries.slice(1).map((time, index) => time - tries[index]);
    expect(Math.min(...gaps)).toBeGreaterThan(MINUTE_MS);
    expect(Math.max(...gaps) - Math.min(...gaps)).toBeGreaterThan(5000);

    const recoveredMs = clock.now();
    for (const restock of restocks) restock();
    await allReady(machines);
    expect(project.servers.map(({ location }) => location.name)).toEqual(["fsn1", "fsn1", "fsn1"]);
    expect(Math.max(...project.servers.map(({ created }) => Date.parse(created))) - recoveredMs).toBeLessThan(
      5 * MINUTE_MS,
    );
  });

  test("a pool takes the room that a quota leaves, names the limit, and fills up when it rises", async ({
    manager: _manager,
    aCluster,
    cleanup,
    project,
    simulator,
  }) => {
    const cluster = await (await aCluster()).provisioned();
    const foreign = project.asUser("POST", "/servers", {
      name: "foreign",
      server_type: "cx23",
      image: "ubuntu-24.04",
    }).server;
    const old = await cluster.addMachine("old");
    await old.ready();
    simulator.quotas.servers = 4;
    const pool = await TestPool.create(cluster, cleanup, { replicas: 5, spec: { fallbackTypes: ["cx33"] } });

    await eventually(async () =>
      expect(reasonsOf(await pool.members())).toEqual([...Array(3).fill("QuotaExceeded"), "Ready", "Ready"]),
    );
    await eventually(async () =>
      expect(await pool.condition()).toMatchObject({
        reason: "QuotaExceeded",
        message: expect.stringMatching(/^2 of 5 .*limit/),
      }),
    );
    await old.remove();
    simulator.quotas.servers = 10;

    await pool.settled(5);
    expect(placesOf(project)).toEqual(Array(6).fill("cx23 in fsn1"));
    expect(project.writes().flatMap(({ written }) => written)).not.toContain(foreign.id);
    const refused = project.refusedCreates();
    expect(refused.length).toBeLessThanOrEqual(3 + (refused.at(-1).time - refused[0].time) / MINUTE_MS);
  });

  test("a retiring type and image warn with their date, and then give way to what is offered", async ({
    manager: _manager,
    aCluster,
    project,
    simulator,
    clock,
  }) => {
    const { catalogue } = simulator;
    const dateMs = clock.now() + 30 * 24 * 60 * MINUTE_MS;
    catalogue.addImage("old");
    catalogue.deprecateServerType("cx23", dateMs, "fsn1");
    catalogue.deprecateImage("old", dateMs);
    const cluster = await (await aCluster()).provisioned();
    const add = (name, spec) => cluster.addMachine(name, { spec });
    const running = await add("running", { imageName: "old" });
    const date = new Date(dateMs).toISOString().slice(0, 10);
    expect((await running.reaches("Deprecated", "Deprecated")).message).toMatch(
      new RegExp(`cx23 in fsn1 .* ${date}.*Image old .* ${date}`),
    );

    catalogue.deprecateServerType("cx23", clock.now(), "fsn1");
    expect((await (await add("refused", { fallbackTypes: ["cx33"] })).ready()).status.serverType).toBe("cx33");
    expect(project.refusedCreates().map(({ errorCode }) => errorCode)).toEqual(["invalid_input"]);

    catalogue.retireServerType("cx23");
    catalogue.retireImage("old");
    const [unlisted, imageless] = [await add("unlisted"), await add("imageless", { type: "cx33", imageName: "old" })];
    expect((await unlisted.reaches("ServerTypeNotFound")).message).toMatch(/cx23 in fsn1.*such as .*cx33/);
    expect((await imageless.reaches("ImageNotFound")).message).toContain('"old"');

    catalogue.addServerType({ name: "cx24" });
    await (await add("new", { type: "cx24" })).ready();
    expect((await running.ready()).status.serverType).toBe("cx23");
    await running.remove();
    expect(placesOf(project)).toEqual(["cx24 in fsn1", "cx33 in fsn1"]);
  });

  test("each server gets the image of its type's architecture, also after a fallback", async ({
    manager: _manager,
    aCluster,
    project,
    simulator,
  }) => {
    const snapshot = (architecture, labels) => project.addSnapshot({ architecture, labels }).id;
    const [_older, x86, arm] = ["x86", "x86", "arm"].map((architecture) => snapshot(architecture, { os: "talos" }));
    const twins = ["x86", "x86"].map((architecture) => snapshot(architecture, { "caph-image-name": "twin" }));
    const ubuntu = (architecture) =>
      project.images.find((image) => image.name === "ubuntu-24.04" && image.architecture === architecture).id;
    const bySelector = { imageName: undefined, imageSelector: { matchLabels: { os: "talos" } } };
    const fallingBack = { type: "cx33", fallbackTypes: ["cax11"] };
    simulator.catalogue.sellOut("cx33");
    const cluster = await (await aCluster()).provisioned();

    const specs = [
      {},
      { type: "cax11" },
      fallingBack,
      bySelector,
      { ...bySelector, type: "cax11" },
      { ...bySelector, ...fallingBack },
    ];
    const machines = await allReady(
      await Promise.all(specs.map((spec, index) => cluster.addMachine(`m-${index}`, { spec }))),
    );
    const { message } = await (
      await cluster.addMachine("tie", { spec: { imageName: "twin" } })
    ).reaches("ImageAmbiguous");

    const expected = [ubuntu("x86"), ubuntu("arm"), ubuntu("arm"), x86, arm, arm];
    expect(machines.map(({ status }) => status.imageID)).toEqual(expected);
    expect(machines.map(({ status }) => project.server(status.serverID).image.id)).toEqual(expected);
    for (const id of twins) expect(message).toContain(`${id}`);
  });

  test("requirements get the cheapest type in stock, in another location of the zone if need be", async ({
    manager: _manager,
    aCluster,
    simulator,
  }) => {
    simulator.catalogue.sellOut("*", "fsn1");
    simulator.catalogue.sellOut("cx33", "nbg1");
    const cluster = await (await aCluster()).provisioned();
    const spec = {
      type: undefined,
      requirements: { minCPU: 4, maxHourlyPrice: "0.02" },
      fallbackLocations: ["ash", "nbg1"],
    };

    const { status } = await (await cluster.addMachine("any", { spec })).ready();

    expect(status).toMatchObject({ serverType: "cax21", region: "nbg1", hourlyPrice: expect.stringMatching(/^0\.01/) });
    expect(status.choiceReason).toMatch(/cheapest.*Sold out: cx33 in fsn1/);
  });
});
