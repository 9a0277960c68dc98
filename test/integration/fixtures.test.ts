import { expect } from "vitest";
import { eventually, privateTest, test } from "../support/fixtures.ts";
import { kubectlFor } from "../support/kubeconfig.ts";

test("managers in tests have the shipped permissions and no more", async ({ managerKubeconfig, namespace }) => {
  const kubectl = kubectlFor(managerKubeconfig);

  expect(await kubectl(["get", "hetznerclusters,machines", "-n", namespace, "-o", "name"])).toBe("");
  await expect(kubectl(["create", "namespace", "mine"])).rejects.toThrow("forbidden");
});

test("a real manager takes over from one in this process", async ({ startManager, spawnManager }) => {
  const first = await startManager({ flags: ["--leader-elect"] });
  await eventually(async () => expect(await first.metrics()).toMatch(/^leader_election_master_status\S* 1$/m));
  const second = await spawnManager({ flags: ["--leader-elect"] });

  await first.stop();

  await eventually(async () => {
    expect(await (await fetch(second.metricsUrl)).text()).toMatch(/^leader_election_master_status\S* 1$/m);
  });
});

privateTest("a private API server restarts with caphz installed", async ({ privateApi, management, kubectl }) => {
  expect(management.url).toBe(privateApi.url);

  await privateApi.restart();

  expect(await kubectl(["get", "hetznerclusters", "-o", "name"])).toBe("");
});
