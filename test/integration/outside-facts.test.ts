import { expect } from "vitest";
import { allReady, BARE_CLUSTER, sent, test, userServer } from "../support/scenario/index.ts";

test("machines move on to another placement group when a stranger's servers have filled theirs", async ({
  aCluster,
  manager: _manager,
  project,
}) => {
  const spec = { ...BARE_CLUSTER, hcloudPlacementGroups: [{ name: "main" }] };
  const cluster = await (await aCluster({ spec })).provisioned();
  await (await cluster.addMachine("first", { spec: { placementGroupName: "main" } })).ready();
  for (let index = 0; index < 9; index++)
    userServer(project, `theirs-${index}`, { placement_group: project.placementGroups[0].id });

  await allReady(await cluster.addMachines("worker", 2, { spec: { placementGroupName: "main" } }));

  expect(project.placementGroups.map(({ servers }) => servers.length)).toEqual([10, 2]);
  expect(sent(project, "POST /servers")).toBeLessThanOrEqual(5);
});
