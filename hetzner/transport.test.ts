import dns from "node:dns";
import { expect, onTestFinished, vi } from "vitest";
import { startHttpProxy } from "../test/support/http-proxy.ts";
import { aServerOf, test } from "../test/support/project-client.ts";
import { Robot } from "./robot.ts";

test("the Cloud and Robot clients go through the proxy that the environment names", async ({ world, signal }) => {
  const { simulator, cloud, clock, open, caller } = world;
  const proxy = await startHttpProxy();
  vi.stubEnv("http_proxy", proxy.url).stubEnv("no_proxy", "other.test");
  // Only the proxy knows these names, and no name is ever looked up.
  const lookup = vi.spyOn(dns, "lookup").mockImplementation((...args) => args.at(-1)(new Error("no such name")));
  onTestFinished(() => (proxy.stop(), vi.unstubAllEnvs(), lookup.mockRestore()));
  const named = (url, host) => url.replace("127.0.0.1", host);

  await open({ endpoint: named(simulator.url, "cloud.test") }).servers.create(aServerOf("worker"), caller);
  const robot = new Robot({ clock, userAgent: "test", signal, endpoint: named(simulator.robotUrl, "robot.test") });
  await robot.account(simulator.robot.addAccount()).servers(0);

  expect(cloud.servers).toHaveLength(1);
  expect(proxy.seen.map((line) => line.split(":")[0])).toEqual(
    expect.arrayContaining(["POST cloud.test", "GET robot.test"]),
  );
});
