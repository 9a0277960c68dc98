/** Reading objects that nothing has validated. */
import { valueAt } from "../../api/json.ts";
import { isRecord } from "../../lib/json.ts";

export const CORE_GROUP = "cluster.x-k8s.io";

export function isClusterApiGroup(group: string): boolean {
  return group === CORE_GROUP || group.endsWith(`.${CORE_GROUP}`);
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

/** Empty unless the value is a string. */
export function textAt(root: unknown, ...path: string[]): string {
  const value = valueAt(root, path);
  return typeof value === "string" ? value : "";
}

export function isWithin(field: string, parent: string): boolean {
  return field === parent || field.startsWith(`${parent}.`) || field.startsWith(`${parent}[`);
}

/** Every value under `value`, with its field. */
export function* walk(value: unknown, field: string): Generator<[field: string, value: unknown]> {
  yield [field, value];
  if (Array.isArray(value)) for (const [index, item] of value.entries()) yield* walk(item, `${field}[${index}]`);
  else if (isRecord(value))
    for (const [key, item] of Object.entries(value)) yield* walk(item, field ? `${field}.${key}` : key);
}
