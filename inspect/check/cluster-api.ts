/** Cluster API's kinds have no schema here. What the other checks read of them is vetted, so that none misreads it. */
import { type Finding, quote, refuse, under } from "../../api/finding.ts";
import { isRecord } from "../../lib/json.ts";
import { closest } from "../suggest.ts";
import { checkMetadata } from "./admission.ts";
import { CORE_GROUP, isClusterApiGroup, textAt, walk } from "./fields.ts";
import type { Manifest } from "./problem.ts";

const CORE_KINDS = [
  "Cluster",
  "ClusterClass",
  "Machine",
  "MachineSet",
  "MachineDeployment",
  "MachinePool",
  "MachineHealthCheck",
];
/** Cluster API's own limit for the Pod ranges, and for the Service ranges. */
export const MOST_RANGES = 100;
const REPLICAS = /^spec(\.topology\.(controlPlane|workers\.\w+\[\d+\]))?\.replicas$/;
const REFERENCE = /\.(infrastructureRef|controlPlaneRef|configRef|infrastructureTemplate)$/;

export function* checkClusterApiObject({ object, group, kind }: Manifest): Generator<Finding> {
  if (!isClusterApiGroup(group)) return;
  yield* under("metadata", checkMetadata(object.metadata, true));
  if (group === CORE_GROUP && !CORE_KINDS.includes(kind)) {
    const meant = CORE_KINDS.find((each) => each === kind.normalize("NFKC")) ?? closest(kind, CORE_KINDS);
    if (meant) yield refuse("kind", `${quote(kind)} is not served`, `Did you mean "${meant}"?`);
  }
  for (const [field, value] of walk(object.spec, "spec")) {
    if (value === null) continue;
    if (REPLICAS.test(field) && !(Number.isInteger(value) && Number(value) >= 0))
      yield refuse(field, `${quote(value)} is not a count`, "Write a whole number, without quotes");
    if (/^spec\.clusterNetwork\.\w+\.cidrBlocks$/.test(field)) {
      if (!Array.isArray(value)) yield refuse(field, "is not a list", "Put it in brackets");
      else if (value.length > MOST_RANGES) yield refuse(field, `has more than ${MOST_RANGES} ranges`, "Use fewer");
    }
    const isReference = REFERENCE.test(field) && isRecord(value) && Object.keys(value).length > 0;
    if (!isReference || kind.endsWith("Template")) continue;
    for (const key of ["kind", "name"])
      if (!textAt(value, key)) yield refuse(`${field}.${key}`, "is missing, or is not text", "Set it");
  }
}
