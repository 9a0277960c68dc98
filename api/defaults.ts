import { isRecord } from "../lib/json.ts";
import type { JsonSchema } from "./schema.ts";

/** Returns a copy as the API server would store it: nulls and unknown fields dropped, defaults filled in. */
export function withDefaults(
  schema: JsonSchema,
  value: unknown,
  path: string,
  onUnknown?: (path: string) => void,
): unknown {
  const { items, properties, additionalProperties } = schema;
  if (items && Array.isArray(value)) {
    return value.map((item, index) => withDefaults(items, item, `${path}[${index}]`, onUnknown));
  }
  if (!isRecord(value)) return value;
  if (additionalProperties) return Object.fromEntries(Object.entries(value).filter(([, entry]) => entry !== null));
  if (!properties) return value;

  for (const name of Object.keys(value)) if (!Object.hasOwn(properties, name)) onUnknown?.(`${path}.${name}`);
  const fields = Object.entries(properties)
    .map(([name, field]) => [name, withDefaults(field, value[name] ?? field.default, `${path}.${name}`, onUnknown)])
    .filter(([, field]) => field !== undefined);
  return Object.fromEntries(fields);
}
