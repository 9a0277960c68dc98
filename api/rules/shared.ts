import { isLabelKey, isLabelValue } from "../../lib/label-syntax.ts";
import { type Finding, quote, refuse } from "../finding.ts";
import type { ResourceRef } from "../v1beta2/index.ts";

export interface RuleContext {
  /** A ClusterClass patches a template after admission, so it may be incomplete. */
  isTemplate: boolean;
  isUpdate: boolean;
  annotations: Readonly<Record<string, unknown>>;
}

export function* checkRef(ref: ResourceRef | undefined): Generator<Finding> {
  if (!ref || (ref.id === undefined) !== (ref.name === undefined)) return;
  yield refuse("", ref.id === undefined ? "has neither id nor name" : "has both id and name", "Set exactly one");
}

export function* checkNoClusterID(clusterID: string | undefined): Generator<Finding> {
  if (clusterID === undefined) return;
  yield refuse(
    "clusterID",
    "would give every copy the same ID",
    "Remove it: the controller writes one for each object",
  );
}

const LABEL_SYNTAX = "Use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at both ends";

export function* checkLabel(key: string, value: string): Generator<Finding> {
  if (!isLabelKey(key)) {
    yield refuse("", `${quote(key)} is not a label key`, `${LABEL_SYNTAX}, after an optional DNS name and '/'`);
  }
  if (!isLabelValue(value)) {
    yield refuse("", `the value ${quote(value)} of ${quote(key)} is not a label value`, LABEL_SYNTAX);
  }
}

export function* checkLabels(labels: Record<string, string> | undefined): Generator<Finding> {
  for (const [key, value] of Object.entries(labels ?? {})) yield* checkLabel(key, value);
}

/** The items whose key an earlier item has too. */
export function repeats<Key>(keys: readonly Key[]): [index: number, key: Key][] {
  const seen = new Set<Key>();
  return [...keys.entries()].filter(([, key]) => seen.size === seen.add(key).size);
}
