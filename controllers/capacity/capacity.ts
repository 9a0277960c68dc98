/** What the cluster autoscaler may count on from a server that does not exist yet. */
import type { HetznerMachineTemplateStatus } from "../../api/v1beta2/index.ts";
import type { ServerType } from "../../hetzner/wire.ts";
import { candidatesFor, type TypeChoice } from "../shared/server/index.ts";

/** A server reports less memory than is advertised: a cpx22 has 3814 MiB of its 4096. */
const USABLE_MEMORY_SHARE = 0.925;
/** The autoscaler takes the capacity for what Pods may use, so it leaves out what a default kubelet holds back. */
const EVICTION_THRESHOLD_MIB = 100;
const USABLE_DISK_SHARE = 0.9;

export type Capacity = Required<Pick<HetznerMachineTemplateStatus, "capacity" | "nodeInfo">>;

/** The types that a machine could get in `locations`, or failing that anywhere, the preferred first. */
export function choicesOf(
  choice: TypeChoice,
  types: readonly ServerType[],
  locations: readonly string[],
  nowMs: number,
): ServerType[] {
  const nearby = candidatesFor(choice, types, locations, nowMs);
  // A Machine's failure domain need not be one of the Cluster's.
  const everywhere = [...new Set(types.flatMap((type) => type.locations.map(({ name }) => name)))];
  return (nearby.length > 0 ? nearby : candidatesFor(choice, types, everywhere, nowMs)).map(({ type }) => type);
}

/** The least of each resource, so that a Pod which fits here fits whichever type is in stock. */
export function capacityOf(choices: readonly ServerType[]): Capacity | undefined {
  const [preferred] = choices;
  if (!preferred) return undefined;
  const least = (field: "cores" | "memory" | "disk"): number => Math.min(...choices.map((type) => type[field]));
  return {
    // The autoscaler discards the whole map over one value that is not a string.
    capacity: {
      cpu: `${least("cores")}`,
      memory: `${Math.floor(least("memory") * 1024 * USABLE_MEMORY_SHARE) - EVICTION_THRESHOLD_MIB}Mi`,
      "ephemeral-storage": `${Math.floor(least("disk") * USABLE_DISK_SHARE)}G`,
    },
    nodeInfo: { architecture: preferred.architecture === "arm" ? "arm64" : "amd64", operatingSystem: "linux" },
  };
}
