import assert from "node:assert/strict";
import { join } from "node:path";
import { startProcess } from "../support/process.ts";
import type { RealCloud } from "../support/real-guests/cloud.ts";

/** Runs `npm run test:live -- --accept-charges --cluster` as a user would, with the guests in Hetzner's place. */
export async function testLiveSuite({ simulator, project, guests }: RealCloud): Promise<boolean> {
  project.asUser("POST", "/networks", { name: "precious", ip_range: "10.0.0.0/16" });
  const before = project.leftovers();
  const env = { HCLOUD_ENDPOINT: simulator.url, HCLOUD_TOKEN: project.token };
  const args = [join(import.meta.dirname, "../live/main.ts"), "--accept-charges", "--cluster"];
  const suite = startProcess(process.execPath, args, { name: "live-suite", env });
  console.log("Running the live suite's cluster against the guests");
  await suite.waitUntil(() => !suite.isRunning() || guests.failures().length > 0, 20 * 60_000);
  assert.ok(!suite.logs().includes(project.token), "The live suite printed the token");
  console.log(suite.logs());

  assert.deepEqual(guests.failures(), []);
  assert.equal(await suite.exited, 0);
  assert.equal(project.requestCounts()["POST /servers"], 2, "The stated price is for two servers");
  assert.equal(project.requestCounts()["POST /load_balancers"], 2, "The stated price is for two load balancers");
  assert.deepEqual(project.leftovers(), before);
  console.log("1 passed, 0 failed");
  return true;
}
