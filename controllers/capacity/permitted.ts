import type { HetznerMachineSpec, MachineRequirements } from "../../api/v1beta2/index.ts";
import type { Price, ServerTypeSize } from "../../hetzner/wire.ts";

type PricedType = ServerTypeSize & { readonly prices: readonly Price[] };

export function lowestPrice({ prices }: PricedType): number {
  return Math.min(...prices.map((price) => Number(price.price_hourly.net)));
}

function meets(type: PricedType, needs: MachineRequirements): boolean {
  return (
    type.cores >= (needs.minCPU ?? 0) &&
    type.memory >= (needs.minMemoryGB ?? 0) &&
    type.disk >= (needs.minDiskGB ?? 0) &&
    (needs.architectures?.includes(type.architecture) ?? true) &&
    (needs.cpuType ?? type.cpu_type) === type.cpu_type &&
    lowestPrice(type) <= Number(needs.maxHourlyPrice ?? Infinity)
  );
}

export function namedTypes({ type, fallbackTypes = [] }: HetznerMachineSpec): string[] {
  return [...(type ? [type] : []), ...fallbackTypes];
}

export function permitsType(spec: HetznerMachineSpec, type: PricedType): boolean {
  return namedTypes(spec).includes(type.name) || (spec.requirements !== undefined && meets(type, spec.requirements));
}
