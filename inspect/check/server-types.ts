/** Whether the server types that a machine names make sense together, and what a name that is not on offer may mean. */
import { type Finding, quote, warn } from "../../api/finding.ts";
import type { HetznerMachineSpec } from "../../api/v1beta2/index.ts";
import type { ServerType } from "../../hetzner/wire.ts";
import { didYouMean } from "../suggest.ts";

export type TypeSize = Pick<ServerType, "name" | "cores" | "memory" | "cpu_type">;

/** Cores and GB of memory. */
const KNOWN_SIZES: Record<string, [cores: number, memory: number]> = {
  cx23: [2, 4],
  cx33: [4, 8],
  cx43: [8, 16],
  cx53: [16, 32],
  cpx11: [2, 2],
  cpx21: [3, 4],
  cpx31: [4, 8],
  cpx41: [8, 16],
  cpx51: [16, 32],
  cpx12: [1, 2],
  cpx22: [2, 4],
  cpx32: [4, 8],
  cpx42: [8, 16],
  cpx52: [12, 24],
  cpx62: [16, 32],
  cax11: [2, 4],
  cax21: [4, 8],
  cax31: [8, 16],
  cax41: [16, 32],
  ccx13: [2, 8],
  ccx23: [4, 16],
  ccx33: [8, 32],
  ccx43: [16, 64],
  ccx53: [32, 128],
  ccx63: [48, 192],
};

/** Used without a token, and only for warnings. With one, Hetzner's own list is. */
export const KNOWN_TYPES: readonly TypeSize[] = Object.entries(KNOWN_SIZES).map(([name, [cores, memory]]) => ({
  name,
  cores,
  memory,
  cpu_type: name.startsWith("ccx") ? "dedicated" : "shared",
}));

/** A type's name is its family, a digit for its size and one for its generation. */
function partsOf(name: string): { family?: string; size?: string; generation: number } {
  const [, family, size, generation] = /^([a-z]+)(\d)(\d)$/.exec(name.toLowerCase()) ?? [];
  return { family, size, generation: Number(generation) };
}

function relativesOf(name: string, names: readonly string[]): string[] {
  const { family } = partsOf(name);
  return names.filter((each) => family !== undefined && partsOf(each).family === family && each !== name.toLowerCase());
}

/** Whether the name is that of an earlier generation. Hetzner drops those from its list, so they look misspelt. */
export function isRetiredName(name: string, names: readonly string[]): boolean {
  const newest = Math.max(...relativesOf(name, names).map((each) => partsOf(each).generation));
  return partsOf(name).generation < newest;
}

/** Stays within the family where there is one: a name that is one letter away may be of another architecture. */
export function suggestType(name: string, current: readonly string[]): string {
  const relatives = relativesOf(name, current);
  const successor = relatives
    .filter((each) => partsOf(each).size === partsOf(name).size)
    .toSorted()
    .at(-1);
  if (successor) return `Did you mean ${quote(successor)}?`;
  const some = `Use a current type, such as ${(relatives.length > 0 ? relatives : current).slice(0, 5).join(", ")}`;
  return relatives.length > 0 ? some : didYouMean(name, current, some);
}

export function namedTypesOf({ type, fallbackTypes = [] }: HetznerMachineSpec): [path: string, name: string][] {
  const fallbacks = fallbackTypes.map((name, index): [string, string] => [`fallbackTypes[${index}]`, name]);
  return type ? [["type", type], ...fallbacks] : fallbacks;
}

/** Without a token. A lone type that does not exist stops the machine at once, but among several it is passed over. */
export function* checkTypeNames(spec: HetznerMachineSpec): Generator<Finding> {
  const named = namedTypesOf(spec);
  if (named.length < 2 && !spec.requirements) return;
  for (const [path, name] of named) {
    if (Object.hasOwn(KNOWN_SIZES, name.toLowerCase())) continue;
    const message = `${quote(name)} is no type that this release knows, and machines pass over a type that Hetzner lacks`;
    yield warn(path, message, suggestType(name, Object.keys(KNOWN_SIZES)));
  }
}

/** One size smaller is a common choice. With less than half, what was sized for the first type will not run. */
export function* checkFallbackSizes(spec: HetznerMachineSpec, types: readonly TypeSize[]): Generator<Finding> {
  const sized = namedTypesOf(spec).flatMap(([path, name]) => {
    const type = types.find((each) => each.name === name.toLowerCase());
    return type ? [{ path, type }] : [];
  });
  const first = sized[0]?.type;
  if (!first) return;
  const isTooSmall = ({ cores, memory }: TypeSize): boolean => 2 * memory < first.memory || 2 * cores < first.cores;
  const compare = (type: TypeSize): string => `${describe(type)} would stand in for ${describe(first)}`;
  for (const { path, type } of sized)
    if (isTooSmall(type)) yield warn(path, compare(type), "Name a type of about the same size");

  const { minCPU = 0, minMemoryGB = 0, cpuType } = spec.requirements ?? {};
  const fits = (type: TypeSize): boolean =>
    type.cores >= minCPU && type.memory >= minMemoryGB && type.cpu_type === (cpuType ?? type.cpu_type);
  const small = spec.requirements && types.find((type) => fits(type) && isTooSmall(type));
  if (small) yield warn("requirements", compare(small), "Raise minCPU and minMemoryGB");
}

function describe({ name, cores, memory }: TypeSize): string {
  return `${name} (${cores} cores, ${memory} GB)`;
}
