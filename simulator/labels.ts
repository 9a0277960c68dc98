import { invalid } from "./errors.ts";
import type { Labels } from "./wire.ts";

export type Selector = (labels: Labels) => boolean;

const word = /^[a-z0-9]([\w.-]{0,61}[a-z0-9])?$/i;
const subdomain = /^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/;

function isKey(key: string): boolean {
  const slash = key.indexOf("/");
  if (slash < 0) return word.test(key);
  return slash <= 253 && subdomain.test(key.slice(0, slash)) && word.test(key.slice(slash + 1));
}

function isValue(value: string): boolean {
  return value === "" || word.test(value);
}

export function checkLabels(labels: Labels = {}): Labels {
  for (const [key, value] of Object.entries(labels)) {
    if (!isKey(key)) throw invalid("labels", `key '${key}' is malformed`);
    if (key.startsWith("hetzner.cloud/")) throw invalid("labels", `key '${key}' uses a reserved prefix`);
    if (!isValue(value)) throw invalid("labels", `the value of '${key}' is malformed`);
  }
  return labels;
}

interface Term {
  key: string;
  negated: boolean;
  /** Absent where the term only asks whether the key exists. */
  values?: string[];
}

function parseTerm(text: string): Term {
  const [, setKey, setOperator, members = ""] = /^(\S+)\s+(in|notin)\s*\(([^()]+)\)$/.exec(text) ?? [];
  if (setKey) return { key: setKey, negated: setOperator === "notin", values: members.split(",").map((v) => v.trim()) };
  const [, key, operator, value = ""] = /^([^\s!=]+)\s*(==|!=|=)\s*(.*)$/.exec(text) ?? [];
  if (key) return { key, negated: operator === "!=", values: [value] };
  return { key: text.replace(/^!\s*/, ""), negated: text.startsWith("!") };
}

export function parseSelector(text: string, negationMatchesMissingKey: boolean): Selector {
  const tests = text.split(/,(?![^(]*\))/).map((part): Selector => {
    const { key, negated, values } = parseTerm(part.trim());
    if (!isKey(key) || values?.some((value) => !isValue(value))) {
      throw invalid("label_selector", `cannot parse '${part}'`);
    }
    if (!values) return (labels) => Object.hasOwn(labels, key) !== negated;
    const wanted = new Set<string | undefined>(values);
    return (labels) =>
      Object.hasOwn(labels, key) ? wanted.has(labels[key]) !== negated : negated && negationMatchesMissingKey;
  });
  return (labels) => tests.every((test) => test(labels));
}
