import type { Finding } from "../../api/finding.ts";
import type { Pass, Reconciled } from "./pass.ts";

/** Says on the object which of its fields are accepted without effect. */
export function reportIgnoredFields<T extends Reconciled>(pass: Pass<T>, findings: readonly Finding[]): void {
  if (findings.length === 0) return pass.removeCondition("SpecSupported");
  const message = findings.map((finding) => `spec.${finding.path} ${finding.message}. ${finding.fix}.`).join(" ");
  pass.setCondition("SpecSupported", "False", "FieldsIgnored", message);
}
