import { isIPv4 } from "node:net";
import { parseDuration } from "../../lib/duration.ts";
import { formatRange, parseRange } from "../../lib/ip-range.ts";

/** How the text of an annotation or a variable is read. */
export interface ValueType<Value> {
  /** Completes the sentence "It must be …". */
  readonly expected: string;
  /** Undefined for a bad value. */
  read(text: string): Value | undefined;
}

const TRUE = new Set(["1", "t", "T", "true", "TRUE", "True"]);
const FALSE = new Set(["0", "f", "F", "false", "FALSE", "False"]);

export const bool: ValueType<boolean> = {
  expected: "true or false",
  read: (text) => (TRUE.has(text) || FALSE.has(text) ? TRUE.has(text) : undefined),
};

export const anyText: ValueType<string> = { expected: "text", read: (text) => text };

export function matching(expected: string, pattern: RegExp): ValueType<string> {
  return { expected, read: (text) => (pattern.test(text) ? text : undefined) };
}

export function oneOf<const Value extends string>(...values: Value[]): ValueType<Value> {
  return {
    expected: `one of ${values.join(", ")}`,
    read: (text) => values.find((value) => value === text.toLowerCase()),
  };
}

export function integer(least: number, most: number): ValueType<number> {
  return {
    expected: `a whole number from ${least} to ${most}`,
    read: (text) => (/^\+?\d+$/.test(text) ? between(Number(text), least, most) : undefined),
  };
}

/** A duration in Go's syntax, in whole seconds. */
export function seconds(least: number, most: number): ValueType<number> {
  return {
    expected: `a duration with its unit, from ${least}s to ${most}s`,
    read: (text) => between(Math.floor((parseDuration(text) ?? NaN) / 1000), least, most),
  };
}

export function listOf(item: ValueType<string>, most: number): ValueType<string[]> {
  return {
    expected: `at most ${most} values between commas, each ${item.expected}`,
    read(text) {
      const items = text.split(",", most + 1).map((each) => item.read(each.trim()));
      return items.length <= most && items.every((each) => each !== undefined) ? [...new Set(items)] : undefined;
    },
  };
}

/** Where an empty value is as good as none, or cancels a default. */
export function orEmpty(type: ValueType<string>): ValueType<string> {
  return { ...type, read: (text) => (text === "" ? text : type.read(text)) };
}

export const resourceName = matching("a name of at most 128 characters", /^[^\s\p{C}](\P{C}{0,126}[^\s\p{C}])?$/u);

export const hostName: ValueType<string> = {
  expected: "a DNS name",
  read(text) {
    const labels = text.toLowerCase().split(".");
    const valid = text.length <= 253 && labels.every((label) => /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/.test(label));
    return valid && !isIPv4(text) ? labels.join(".") : undefined;
  },
};

export const domain: ValueType<string> = {
  expected: "a DNS name, which may start with *.",
  read: (text) => hostName.read(text.replace(/^\*\./, "")) && text.toLowerCase(),
};

export const ipv4: ValueType<string> = {
  expected: "an IPv4 address",
  read: (text) => (isIPv4(text) ? text : undefined),
};

export const ipv4Range: ValueType<string> = {
  expected: "an IPv4 range such as 10.0.4.0/24",
  read(text) {
    const range = parseRange(text);
    return range?.family === "ipv4" ? formatRange(range) : undefined;
  },
};

/** Someone's text, made fit for a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 130 ? `${text.slice(0, 130)}…` : text);
}

function between(value: number, least: number, most: number): number | undefined {
  return value >= least && value <= most ? value : undefined;
}
