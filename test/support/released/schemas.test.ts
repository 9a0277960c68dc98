import { expect, test } from "vitest";
import { crdBreaks } from "./schemas.ts";

function crdWith(spec, version = {}) {
  const schema = { openAPIV3Schema: { type: "object", properties: { spec } } };
  const versions = [{ name: "v1", served: true, schema, ...version }];
  return { metadata: { name: "things" }, spec: { scope: "Namespaced", names: { kind: "Thing" }, versions } };
}

const breaks = (before, after) => crdBreaks([crdWith(before)], [crdWith(after)]);

test.for([
  ["a removed field", { properties: { a: {} } }, { properties: {} }, ".spec.a is gone"],
  ["another type", { type: "string" }, { type: "integer" }, "type was"],
  ["another type of items", { items: { type: "string" } }, { items: { type: "integer" } }, ".spec[]: type"],
  ["a bound on a map's values", { additionalProperties: {} }, { additionalProperties: { maxLength: 9 } }, ".spec.*"],
  ["a new default", {}, { default: 1 }, "default was unset"],
  ["a lost default", { default: false }, {}, "default was false"],
  ["a narrower enum", { enum: ["a", "b"] }, { enum: ["a"] }, "enum was"],
  ["a new enum", {}, { enum: ["a"] }, "enum was unset"],
  ["a lower maximum", { maximum: 9 }, { maximum: 8 }, "maximum was 9"],
  ["a new minimum", {}, { minimum: 0 }, "minimum was unset"],
  ["a new pattern", {}, { pattern: "^a" }, "pattern was"],
  ["a new rule", {}, { "x-kubernetes-validations": [{ rule: "false" }] }, "validations was"],
  ["a newly required field", {}, { required: ["a"] }, ".spec.a is newly required"],
])("%s breaks a released CRD", ([_name, before, after, words]) => {
  expect(breaks(before, after)).toEqual([expect.stringContaining(words)]);
});

test("a removed kind, a version that is no longer served and a lost subresource break it too", () => {
  const released = [crdWith({}, { subresources: { status: {} } })];

  expect(crdBreaks(released, [])).toEqual(["Thing is gone"]);
  expect(crdBreaks(released, [crdWith({}, { served: false })])).toEqual([
    "Thing lost v1/status",
    expect.stringMatching(/^Thing v1 +is gone$/),
  ]);
});

test("a schema may take more than it did", () => {
  const before = { description: "Old.", enum: ["a"], minLength: 2, maxLength: 3, pattern: "^a", required: ["a"] };
  const after = { description: "New.", enum: ["a", "b"], minLength: 1, properties: { b: { required: ["c"] } } };

  expect(breaks(before, after)).toEqual([]);
});
