import { isLabelValue } from "../../lib/label-syntax.ts";
import { matchesSelector } from "../../runtime/index.ts";
import type { ValueType } from "./value-types.ts";

type Term = (labels: Readonly<Record<string, string>> | undefined) => boolean;
export type NodeSelector = Term & { readonly text: string };

export const LONGEST_SELECTOR = 4096;
const KEY = /^(?:[a-z\d](?:[a-z\d.-]*[a-z\d])?\/)?[A-Za-z\d](?:[\w.-]*[A-Za-z\d])?/;

/** A label selector as kubectl takes it. */
export const nodeSelector: ValueType<NodeSelector> = {
  expected: "a label selector such as role=edge,zone in (a,b)",
  read(text) {
    if (text.length > LONGEST_SELECTOR) return undefined;
    const terms = text.trim() === "" ? [] : text.split(/,(?![^(]*\))/).map((term) => readTerm(term.trim()));
    if (!terms.every((term) => term !== undefined)) return undefined;
    const matches: Term = (labels) => terms.every((term) => term(labels));
    return Object.assign(matches, { text });
  },
};

function readTerm(term: string): Term | undefined {
  const negated = term.startsWith("!");
  const subject = negated ? term.slice(1).trim() : term;
  const key = KEY.exec(subject)?.[0];
  if (key === undefined) return undefined;
  const rest = subject.slice(key.length).trim();
  if (rest === "") return requirement(key, negated ? "DoesNotExist" : "Exists", []);
  if (negated) return undefined;

  const [, sign, value = ""] = /^(==?|!=|<|>)(.*)$/.exec(rest) ?? [];
  if (sign === "<" || sign === ">") return comparison(key, sign, value.trim());
  if (sign) return requirement(key, sign === "!=" ? "NotIn" : "In", [value]);
  const [, word, values = ""] = /^(in|notin)\s*\((.*)\)$/.exec(rest) ?? [];
  return word ? requirement(key, word === "in" ? "In" : "NotIn", values.split(",")) : undefined;
}

function requirement(key: string, operator: string, texts: string[]): Term | undefined {
  const values = texts.map((text) => text.trim());
  if (!values.every(isLabelValue)) return undefined;
  return (labels) => matchesSelector({ matchExpressions: [{ key, operator, values }] }, labels);
}

function comparison(key: string, sign: "<" | ">", bound: string): Term | undefined {
  const numberIn = (text = ""): number => (/^\d+$/.test(text) ? Number(text) : NaN);
  const limit = numberIn(bound);
  if (Number.isNaN(limit)) return undefined;
  return (labels) => (sign === "<" ? numberIn(labels?.[key]) < limit : numberIn(labels?.[key]) > limit);
}
