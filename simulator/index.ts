import type { SimulatorOptions } from "./options.ts";
import type { Simulator } from "./types.ts";

export type { Clock, Limits, Quotas, RateLimit, SimulatorOptions, Switches, Timing } from "./options.ts";
export type * from "./types.ts";
export type * as wire from "./wire.ts";

export function startSimulator(_options: SimulatorOptions = {}): Promise<Simulator> {
  return Promise.reject(new Error("The simulator has types but no server yet."));
}
