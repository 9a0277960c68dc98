import { expect } from "vitest";
import { allReady, test } from "../support/scenario/index.ts";

test("slows down when another client drains the budget, does urgent work first, and finishes", async ({
  aCluster,
  manager,
  project,
  clock,
}) => {
  const [big, small] = await Promise.all(
    ["big", "small"].map(async (name) => (await aCluster({ name })).provisioned()),
  );
  const running = await allReady(await big.addMachines("old", 50));
  const stopDraining = project.budget.consume(5);
  project.budget.spend();
  const first = project.requests.length;

  const added = await big.addMachines("new", 20);
  expect((await added[10].reaches("RateLimited")).message).toMatch(/Waiting (under a minute|about \d+ minutes)/);
  for (const cluster of [big, small]) {
    expect((await cluster.reaches("RateLimited", "HetznerAPIAvailable")).message).toMatch(
      /recovers in about \d+ minutes/,
    );
    expect(await cluster.condition()).toMatchObject({ status: "True" });
  }
  const controlPlane = await small.addMachine("control-plane", { controlPlane: true });
  await controlPlane.reaches("RateLimited");
  const resumed = { atMs: clock.now(), request: project.requests.length };
  stopDraining();
  await allReady([controlPlane, ...added]);

  const since = project.requests.slice(resumed.request);
  const created = since
    .filter(({ route, status }) => route === "/servers" && status === 201)
    .map(({ body }) => body.name);
  expect(created).toHaveLength(21);
  expect(created.indexOf("control-plane")).toBeLessThan(10);
  // At half the refill rate nothing is refused, and the rest of the bucket is left to others.
  expect(since.filter(({ status }) => status === 429).length).toBeLessThanOrEqual(1);
  expect(since.length).toBeLessThanOrEqual((since.at(-1).time - resumed.atMs) / 2000 + 2);
  expect(project.requests.slice(first, resumed.request).length).toBeLessThan(20);
  expect(
    (await allReady(big.machines.slice(0, 50).toSorted((a, b) => a.name.localeCompare(b.name)))).map(
      ({ status }) => status,
    ),
  ).toEqual(running.toSorted((a, b) => a.metadata.name.localeCompare(b.metadata.name)).map(({ status }) => status));
  expect(manager.logs()).not.toContain(project.token.slice(0, 8));
});
