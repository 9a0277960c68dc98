/**
 * Checks what Hetzner sends before anything reads it.
 *
 * An item that fails its schema is *unreadable*. It exists, but nothing else about it is certain. A list leaves it out
 * and names it separately, so that it holds up no other item. A question about that very item throws, because any
 * answer would be a guess, and "absent" would be the worst one.
 */
import { Ajv, type ValidateFunction } from "ajv";
import ipaddr from "ipaddr.js";
import { isRecord } from "../lib/json.ts";
import { HetznerError } from "./errors.ts";
import { type Checked, SCHEMAS } from "./schemas.ts";
import type { Labels } from "./wire.ts";

export type Body = Record<string, unknown>;
export type Kind = keyof Checked;

/** An item that failed its schema, with whichever of its marks can still be read. */
export interface Unreadable {
  readonly kind: string;
  readonly id: number | undefined;
  readonly name: string | undefined;
  readonly labels: Labels | undefined;
  /** Names the field, and never its value. */
  readonly problem: string;
}

export interface Listing<T> {
  readonly items: T[];
  readonly unreadable: Unreadable[];
}

const RETRY_MS = 30_000;
const LONGEST_PATH = 100;

/** It counts as unclear, because the request may have been a write that took effect. */
export class UnreadableError extends HetznerError {
  readonly item: Unreadable;

  constructor(item: Unreadable) {
    const what = [item.kind.replaceAll("_", " "), item.id].join(" ").trim();
    const message = `Hetzner describes ${what} in a form that caphz cannot read: ${item.problem}.`;
    super("unreadable_reply", message, { unclear: true, retryAfterMs: RETRY_MS });
    this.item = item;
  }
}

export function malformed(what: string): HetznerError {
  return new HetznerError("malformed_reply", `Hetzner answered with ${what}.`, { unclear: true });
}

/** Throws unless `value` is a readable item of that kind. */
export function checked<K extends Kind>(kind: K, value: unknown): Checked[K] {
  const unreadable = inspect(kind, value);
  if (unreadable) throw new UnreadableError(unreadable);
  return value as Checked[K];
}

export function sortOut<T>(kind: string, values: readonly unknown[]): Listing<T> {
  const listing: Listing<T> = { items: [], unreadable: [] };
  for (const value of values) {
    const unreadable = inspect(kind as Kind, value);
    if (unreadable) listing.unreadable.push(unreadable);
    else listing.items.push(value as T);
  }
  return listing;
}

/** The item that a reply holds under the name of its kind. */
export function itemOf<T>(body: Body, kind: string): T {
  return checked(kind as Kind, body[kind]) as T;
}

/** The items that a reply holds under a plural, such as `servers`. A reply without its list is no empty list. */
export function listingOf<T>(body: Body, plural: string): Listing<T> {
  const values = body[plural];
  if (!Array.isArray(values)) throw malformed(`a reply that lacks "${plural}"`);
  return sortOut<T>(plural.slice(0, -1), values);
}

/** For a caller that concludes something from what a list lacks. */
export function whole<T>({ items, unreadable: [first] }: Listing<T>): T[] {
  if (first) throw new UnreadableError(first);
  return items;
}

function inspect(kind: Kind, value: unknown): Unreadable | undefined {
  const validate = validatorOf(kind);
  if (validate(value)) return undefined;
  const { instancePath = "", message = "" } = validate.errors?.[0] ?? {};
  const { id, server_number: number, name, labels } = isRecord(value) ? value : ({} as Body);
  const hasLabels = isRecord(labels) && Object.values(labels).every((each) => typeof each === "string");
  return {
    kind,
    id: [id, number].find((each): each is number => Number.isSafeInteger(each)),
    name: typeof name === "string" ? name : undefined,
    labels: hasLabels ? (labels as Labels) : undefined,
    problem: `${instancePath.slice(1, LONGEST_PATH).replaceAll(/[^\w/-]/g, "?") || "it"} ${message}`,
  };
}

let ajv: Ajv | undefined;

/** Ajv compiles each schema on first use, and keeps the result. */
function validatorOf(kind: Kind): ValidateFunction {
  ajv ??= newAjv();
  return ajv.compile(SCHEMAS[kind]);
}

function newAjv(): Ajv {
  const formats = {
    time: (text: string) => /^\d{4}-\d\d-\d\dT/.test(text) && !Number.isNaN(Date.parse(text)),
    ipv6: (text: string) => ipaddr.IPv6.isValid(text.split("/")[0] ?? ""),
  };
  const instance = new Ajv({ meta: false, validateSchema: false, useDefaults: true, formats });
  return instance
    .addKeyword({
      keyword: "nullIsAbsent",
      type: "object",
      before: "properties",
      errors: false,
      validate(names: string[], fields: Body) {
        for (const name of names) if (fields[name] === null) delete fields[name];
        return true;
      },
    })
    .addKeyword({
      keyword: "dropInvalid",
      type: "array",
      errors: false,
      compile(schema: object) {
        const isValid = instance.compile(schema);
        return (items: unknown[]) => {
          for (let index = items.length - 1; index >= 0; index--) if (!isValid(items[index])) items.splice(index, 1);
          return true;
        };
      },
    });
}
