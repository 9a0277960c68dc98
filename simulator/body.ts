import { Ajv, type ValidateFunction } from "ajv";
import { type Static, type TObject, type TProperties, Type } from "typebox";
import { invalid } from "./errors.ts";

export const ID = Type.Integer({ minimum: 1 });
export const IDOrName = Type.Union([Type.String({ minLength: 1 }), ID]);
export const Name = Type.String({ minLength: 1, maxLength: 128, pattern: "^\\S(.*\\S)?$" });
export const Flag = Type.Optional(Type.Boolean());
export const Text = Type.Optional(Type.String());
export const LabelMap = Type.Optional(Type.Record(Type.String(), Type.String()));

const ajv = new Ajv({ strict: false });
const nullable = new Set(["dns_ptr", "domain"]);

/** Hetzner's own client sends null for what it leaves out. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value)
      .filter(([key, inner]) => inner !== null || nullable.has(key))
      .map(([key, inner]) => [key, key === "labels" ? structuredClone(inner) : withoutNulls(inner)]),
  );
}

/** Makes a function that checks a request body and returns a copy of it. */
export function bodyParser<P extends TProperties>(properties: P): (body: unknown) => Static<TObject<P>> {
  let validate: ValidateFunction | undefined;
  return (body) => {
    validate ??= ajv.compile(Type.Object(properties));
    const copy = withoutNulls(body ?? {});
    if (validate(copy)) return copy as Static<TObject<P>>;
    const [error] = validate.errors ?? [];
    const path = [...(error?.instancePath.split("/") ?? []), error?.params.missingProperty];
    throw invalid(path.filter(Boolean).join(".") || "body", error?.message ?? "is malformed");
  };
}
