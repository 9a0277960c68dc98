import type { Finding } from "../../../api/finding.ts";
import type { Reconciliation, Reconciled } from "./reconciliation.ts";

/** Says on the object which of its fields are accepted without effect. */
export function reportIgnoredFields<T extends Reconciled>(
  reconciliation: Reconciliation<T>,
  findings: readonly Finding[],
): void {
  if (findings.length === 0) return reconciliation.conditions.remove("SpecSupported");
  const message = findings.map((finding) => `spec.${finding.path} ${finding.message}. ${finding.fix}.`).join(" ");
  reconciliation.conditions.set("SpecSupported", "False", "FieldsIgnored", message);
}
