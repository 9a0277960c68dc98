import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { anObject } from "../test/support/api-samples.ts";
import { convert } from "./convert.ts";
import { KINDS } from "./families.ts";
import { kindSchema } from "./kind-schemas.ts";
import { CONVERSION_DATA_ANNOTATION, GROUP } from "./names.ts";

const word = fc.constantFrom("", "a", "fsn1", "<nil>", "ü\n");
const duration = fc.constantFrom("180s", "3m", "30m", "1800s", "1h0m0s", "0", "1.5s", "-5s", "soon", "", "9999999h");
/** These only hold other fields. An empty one says nothing, and conversion drops it. */
const WRAPPERS = ["deprecated", "v1beta1", "v1beta2", "initialization"];

/** Any value of the schema. Partial ones leave out required fields too, as server-side apply does. */
function valueOf(schema, partial, name = "") {
  if (schema.enum) return fc.constantFrom(...schema.enum);
  if (schema.additionalProperties) {
    return fc.dictionary(word, valueOf(schema.additionalProperties, partial), { maxKeys: 3, noNullPrototype: true });
  }
  if (name === "failureDomains") {
    const domains = fc.uniqueArray(valueOf(schema.items, false), { selector: (item) => item.name, maxLength: 3 });
    return domains.map((list) => list.toSorted((a, b) => (a.name < b.name ? -1 : 1)));
  }
  if (schema.items) return fc.array(valueOf(schema.items, partial), { maxLength: 2 });
  if (schema.properties) {
    const fields = Object.entries(schema.properties).map(([key, field]) => [key, valueOf(field, partial, key)]);
    const requiredKeys = partial ? [] : (schema.required ?? []);
    const record = fc.record(Object.fromEntries(fields), { requiredKeys, noNullPrototype: true });
    return WRAPPERS.includes(name) ? record.filter((value) => Object.keys(value).length > 0) : record;
  }
  if (schema.type === "boolean") return fc.boolean();
  if (schema.type === "integer") return fc.oneof(fc.constantFrom(0, 1800), fc.nat());
  return name === "timeout" || name === "cooldown" ? duration : word;
}

function objectOf(info, version, partial) {
  const { spec, status } = kindSchema(info, version);
  return fc.record(
    {
      apiVersion: fc.constant(`${GROUP}/${version}`),
      kind: fc.constant(info.kind),
      metadata: fc.constantFrom({ name: "a" }, { name: "a", labels: { b: "c" }, annotations: { d: "e" } }),
      spec: valueOf(spec, partial),
      ...(status && { status: valueOf(status, partial) }),
    },
    { noNullPrototype: true, ...(partial && { requiredKeys: ["apiVersion", "kind"] }) },
  );
}

/** The fields that the API server would prune. */
function unknownFields(schema, value, path) {
  if (schema?.items && Array.isArray(value)) return value.flatMap((item) => unknownFields(schema.items, item, path));
  if (typeof value !== "object") return [];
  return Object.entries(value).flatMap(([key, child]) => {
    const field = schema?.additionalProperties ?? schema?.properties?.[key];
    return field ? unknownFields(field, child, `${path}.${key}`) : [`${path}.${key}`];
  });
}

describe.each(KINDS)("$kind", (info) => {
  test.each([
    ["v1beta1", "v1beta2"],
    ["v1beta2", "v1beta1"],
  ])("%s survives a trip through %s, where every field has a home", (from, to) => {
    const objects = fc.oneof(objectOf(info, from, false), objectOf(info, from, true));
    const property = fc.property(objects, (object) => {
      const original = structuredClone(object);
      const converted = convert(object, to);
      const { spec, status } = kindSchema(info, to);
      expect(converted.apiVersion).toBe(`${GROUP}/${to}`);
      expect([
        ...unknownFields(spec, converted.spec, "spec"),
        ...unknownFields(status, converted.status, "status"),
      ]).toEqual([]);
      expect(converted.metadata).toBeTypeOf("object");
      expect(convert(converted, from)).toStrictEqual({ metadata: {}, ...original });
      expect(object).toStrictEqual(original);
    });
    fc.assert(property, { seed: 20261225, numRuns: 100 });
  });
});

test("puts a v1beta1 status where the v1beta2 contract reads it", () => {
  const [legacy, modern] = [[{ type: "Ready", status: "True" }], [{ type: "Ready", status: "True", reason: "Ready" }]];
  const failureDomains = { nbg1: {}, fsn1: { controlPlane: true } };
  const status = { ready: true, conditions: legacy, v1beta2: { conditions: modern }, failureDomains };

  expect(convert({ ...anObject("HetznerCluster", {}, "v1beta1"), status }, "v1beta2").status).toEqual({
    initialization: { provisioned: true },
    conditions: modern,
    deprecated: { v1beta1: { conditions: legacy } },
    failureDomains: [{ name: "fsn1", controlPlane: true }, { name: "nbg1" }],
  });
});

test("forgets the spelling of a duration that was edited at v1beta2, or whose annotation is damaged", () => {
  const hub = convert(
    anObject("HCloudRemediation", { strategy: { timeout: "1m30s", cooldown: "1h" } }, "v1beta1"),
    "v1beta2",
  );
  expect(hub.spec.strategy).toEqual({ timeoutSeconds: 90, cooldownSeconds: 3600 });

  hub.spec.strategy.timeoutSeconds = 60;
  expect(convert(hub, "v1beta1").spec.strategy).toEqual({ timeout: "60s", cooldown: "1h" });
  hub.metadata.annotations[CONVERSION_DATA_ANNOTATION] = "{";
  expect(convert(hub, "v1beta1").spec.strategy).toEqual({ timeout: "60s", cooldown: "3600s" });
});
