/** What the cluster autoscaler may count on from a server that does not exist yet. */
import type { HetznerMachineSpec, HetznerMachineTemplateStatus } from "../../api/v1beta2/index.ts";
import type { ServerType } from "../../hetzner/wire.ts";
import { lowestPrice, namedTypes, permitsType } from "./permitted.ts";

export type Capacity = Required<Pick<HetznerMachineTemplateStatus, "capacity" | "nodeInfo">>;

/** The permitted types that can still be had in one of `locations` (anywhere, if empty), the preferred first. */
export function choicesOf(
  spec: HetznerMachineSpec,
  catalogue: readonly ServerType[],
  locations: readonly string[],
  nowMs: number,
): ServerType[] {
  const named = namedTypes(spec);
  const rank = ({ name }: ServerType): number => (named.includes(name) ? named.indexOf(name) : named.length);
  const isOffered = ({ name, deprecation }: ServerType["locations"][number]): boolean =>
    (locations.length === 0 || locations.includes(name)) &&
    (!deprecation || Date.parse(deprecation.unavailable_after) > nowMs);
  return catalogue
    .filter((type) => permitsType(spec, type) && type.locations.some(isOffered))
    .toSorted((a, b) => rank(a) - rank(b) || lowestPrice(a) - lowestPrice(b));
}

/** The least of each resource, so that a Pod which fits here fits whichever type is in stock. */
export function capacityOf(choices: readonly ServerType[]): Capacity | undefined {
  const [preferred] = choices;
  if (!preferred) return undefined;
  const least = (field: "cores" | "memory" | "disk"): number => Math.min(...choices.map((type) => type[field]));
  return {
    // The autoscaler discards the whole map over one value that is not a string. Decimal units leave out about as
    // much as the kernel and the file system keep for themselves.
    capacity: { cpu: `${least("cores")}`, memory: `${least("memory")}G`, "ephemeral-storage": `${least("disk")}G` },
    nodeInfo: { architecture: preferred.architecture === "arm" ? "arm64" : "amd64", operatingSystem: "linux" },
  };
}
