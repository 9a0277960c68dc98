// Whether a newer CRD still takes every object that an older one took, and reads it the same way.
import { isDeepStrictEqual } from "node:util";

export interface Schema {
  properties?: Record<string, Schema>;
  items?: Schema;
  additionalProperties?: Schema;
  required?: string[];
  enum?: unknown[];
  [keyword: string]: unknown;
}

interface Version {
  name: string;
  served: boolean;
  schema: { openAPIV3Schema: Schema };
  subresources?: Record<string, unknown>;
}

export interface CustomResourceDefinition {
  metadata: { name: string };
  spec: { scope: string; names: { kind: string; shortNames?: string[]; categories?: string[] }; versions: Version[] };
}

const UPPER_BOUNDS = ["maximum", "maxLength", "maxItems", "maxProperties"];
const LOWER_BOUNDS = ["minimum", "minLength", "minItems", "minProperties"];
/** Limits that cannot be ordered. Dropping one is safe, and any other change may refuse an object. */
const RULES = ["pattern", "format", "x-kubernetes-validations"];
const COMPARED_APART = ["description", "properties", "items", "additionalProperties", "required", "enum"];

const show = (value: unknown): string => JSON.stringify(value) ?? "unset";

/** Any other keyword, such as `type`, `default` or one that is unknown here, must stay as it is. */
function isHarmless(keyword: string, before: unknown, after: unknown): boolean {
  if (COMPARED_APART.includes(keyword) || isDeepStrictEqual(before, after)) return true;
  if (UPPER_BOUNDS.includes(keyword)) return Number(after ?? Infinity) >= Number(before ?? Infinity);
  if (LOWER_BOUNDS.includes(keyword)) return Number(after ?? -Infinity) <= Number(before ?? -Infinity);
  if (keyword === "format" && before === "int32" && after === "int64") return true;
  if (keyword === "nullable") return after === true;
  return RULES.includes(keyword) && after === undefined;
}

function* schemaBreaks(path: string, before: Schema, after: Schema | undefined): Generator<string> {
  if (!after) return yield `${path} is gone`;
  for (const keyword of Object.keys({ ...before, ...after })) {
    if (!isHarmless(keyword, before[keyword], after[keyword]))
      yield `${path}: ${keyword} was ${show(before[keyword])} and is ${show(after[keyword])}`;
  }
  if (after.enum && !before.enum?.every((value) => after.enum?.includes(value)))
    yield `${path}: enum was ${show(before.enum)} and is ${show(after.enum)}`;
  for (const field of after.required ?? []) {
    if (!before.required?.includes(field)) yield `${path}.${field} is newly required`;
  }
  for (const [field, schema] of Object.entries(before.properties ?? {})) {
    yield* schemaBreaks(`${path}.${field}`, schema, after.properties?.[field]);
  }
  if (before.items) yield* schemaBreaks(`${path}[]`, before.items, after.items);
  if (before.additionalProperties)
    yield* schemaBreaks(`${path}.*`, before.additionalProperties, after.additionalProperties);
}

function namesOf({ spec }: CustomResourceDefinition): string[] {
  const { kind, shortNames = [], categories = [] } = spec.names;
  return [
    `kind ${kind}`,
    `scope ${spec.scope}`,
    ...shortNames.map((name) => `short name ${name}`),
    ...categories.map((name) => `category ${name}`),
    ...spec.versions.flatMap(({ name, subresources = {} }) => Object.keys(subresources).map((sub) => `${name}/${sub}`)),
  ];
}

/** What `current` has taken away from `released`, a line each. */
export function crdBreaks(
  released: readonly CustomResourceDefinition[],
  current: readonly CustomResourceDefinition[],
): string[] {
  return released.flatMap((before) => {
    const { kind } = before.spec.names;
    const after = current.find(({ metadata }) => metadata.name === before.metadata.name);
    if (!after) return [`${kind} is gone`];
    const lostNames = namesOf(before).filter((name) => !namesOf(after).includes(name));
    const fields = before.spec.versions.flatMap(({ name, schema }) => {
      const version = after.spec.versions.find((each) => each.name === name && each.served);
      return [...schemaBreaks(`${kind} ${name} `, schema.openAPIV3Schema, version?.schema.openAPIV3Schema)];
    });
    return [...lostNames.map((name) => `${kind} lost ${name}`), ...fields];
  });
}
