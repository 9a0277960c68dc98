import { isRecord } from "../../lib/json.ts";
import type { Observations } from "./session.ts";

export interface Difference {
  what: string;
  api: string;
  simulator: string;
}

/** Fields that only the API has are no difference, as clients must ignore them. A null or an empty list fits anything. */
export function differences(api: Observations, simulator: Observations): Difference[] {
  return [...api.facts].flatMap(([what, value]) => {
    const expected = simulator.facts.get(what) ?? "not asked";
    if (value !== expected) return { what, api: value, simulator: expected };
    return compareShape(`${what}: `, api.replies.get(what), simulator.replies.get(what));
  });
}

function typeOf(value: unknown): string {
  return value === undefined ? "absent" : Array.isArray(value) ? "list" : typeof value;
}

function compareShape(what: string, api: unknown, simulator: unknown): Difference[] {
  if (api === null || simulator === null || simulator === undefined) return [];
  if (typeOf(api) !== typeOf(simulator)) return [{ what, api: typeOf(api), simulator: typeOf(simulator) }];
  if (Array.isArray(api) && Array.isArray(simulator))
    return api.length > 0 ? compareShape(`${what}[]`, api[0], simulator[0]) : [];
  if (!isRecord(api) || !isRecord(simulator)) return [];
  const fields = Object.keys(simulator).filter((field) => field !== "labels");
  return fields.flatMap((field) => compareShape(`${what}.${field}`, api[field], simulator[field]));
}
