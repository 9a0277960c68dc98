import assert from "node:assert/strict";
import { CONTROL_PLANE_LABEL } from "../../api/names.ts";
import { Journey } from "../journey/journey.ts";
import { startManagementCluster } from "../support/management-cluster.ts";
import type { RealCloud } from "../support/real-guests/cloud.ts";
import type { Guest } from "../support/real-guests/guest.ts";
import { type Machine, machines } from "../support/resources.ts";

/** What a step has besides the journey: the inside of the cloud and of its servers. */
export interface Context extends Omit<RealCloud, "stop"> {
  journey: Journey;
}

/** Starts a management cluster for a journey in this cloud. It ends with the sandbox. */
export async function startContext(cloud: RealCloud, name: string): Promise<Context> {
  const management = await startManagementCluster({ simulator: cloud.simulator });
  const say = (line: string): void => console.log(`    ${line}`);
  return { ...cloud, journey: new Journey({ management, name, say, failures: () => cloud.guests.failures() }) };
}

export function isWorker({ metadata }: Machine): boolean {
  return !(CONTROL_PLANE_LABEL in (metadata.labels ?? {}));
}

export async function aWorker({ journey, guests }: Context): Promise<{ machine: Machine; guest: Guest }> {
  const machine = (await journey.management.kube.list(machines)).find(isWorker);
  const guest = guests.running.find(({ id }) => machine?.spec.providerID === `hcloud://${id}`);
  return machine && guest ? { machine, guest } : assert.fail("No worker runs");
}
