// Faults of the kind that the seeded schedules look for, each reduced to the steps that matter.
import { describe, expect } from "vitest";
import { test } from "../support/scenario/index.ts";

test.override({ clockSpeed: 100 });

test("replaces an API load balancer whose creation failed", async ({ aCluster, manager: _manager, project }) => {
  project.faults.failAction("create_load_balancer");

  const { spec } = await (await aCluster()).ready();

  expect(project.requestCounts()["POST /load_balancers"]).toBe(2);
  expect(project.loadBalancers.map(({ public_net: net }) => net.ipv4.ip)).toEqual([spec.controlPlaneEndpoint.host]);
});

describe("while Hetzner lists late", () => {
  test.override({ clockSpeed: 5 });

  test("a cluster that is deleted just after a restart leaves nothing", async ({
    aCluster,
    startManager,
    project,
    simulator,
  }) => {
    simulator.timing.listingMs = 25_000;
    const first = await startManager();
    const spec = {
      controlPlaneLoadBalancer: { enabled: false },
      controlPlaneEndpoint: { host: "127.0.0.1", port: 6443 },
    };
    const cluster = await (await aCluster({ spec })).provisioned();
    await first.kill();
    await cluster.delete();

    await startManager();
    await cluster.gone();

    expect(project.leftovers()).toEqual([]);
  });
});
