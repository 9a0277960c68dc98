import assert from "node:assert/strict";
import { clusters } from "../support/resources.ts";
import type { Journey } from "./journey.ts";

/** `leftovers` is asked once, as soon as the Cluster has gone: by then nothing may be left. */
export async function deleteCluster(journey: Journey, leftovers: () => string[] | Promise<string[]>): Promise<string> {
  const { kube } = journey.management;
  assert.notDeepEqual(await leftovers(), [], "The cluster's resources cannot be seen even before the deletion");
  await journey.cleanup.run();
  await kube.delete(clusters, journey.cluster);
  await journey.until("the Cluster is gone", async () => !(await kube.get(clusters, journey.cluster)), 600_000);
  assert.deepEqual(await leftovers(), [], "The Cluster is gone, but not all of its resources");
  return "nothing of the cluster is left in the project";
}
