import { isDeepStrictEqual } from "node:util";
import { findKind, findVersion } from "../api/families.ts";
import { CONTENT_PATHS, type Finding, formatFinding, mutate, validate, type Write } from "../api/index.ts";
import { type JsonObject, valueAt } from "../api/json.ts";
import { GROUP } from "../api/names.ts";
import { isRecord } from "../lib/json.ts";
import { answerReview, MalformedReview } from "./review.ts";

const ENVELOPE = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview" };
const PATCHED_PATHS = [...CONTENT_PATHS, ["metadata", "managedFields"]];
/** More would bury the first ones, and the API server cuts warnings off at 4 KiB. */
export const MAX_FINDINGS = 20;

export function reviewMutation(body: unknown): JsonObject {
  return reviewWrite(body, ({ object, oldObject }) => {
    const mutated = mutate(object, oldObject);
    const patch = PATCHED_PATHS.flatMap((path) => {
      const value = valueAt(mutated, path);
      if (isDeepStrictEqual(value, valueAt(object, path))) return [];
      return [{ op: value === undefined ? "remove" : "add", path: `/${path.join("/")}`, value }];
    });
    if (patch.length === 0) return { allowed: true };
    return { allowed: true, patchType: "JSONPatch", patch: Buffer.from(JSON.stringify(patch)).toString("base64") };
  });
}

export function reviewValidation(body: unknown): JsonObject {
  return reviewWrite(body, (write) => {
    const { error = [], warning = [] } = Object.groupBy(validate(write), (finding) => finding.severity);
    const warnings = warning.slice(0, MAX_FINDINGS).map(formatFinding);
    if (error.length === 0) return { allowed: true, warnings };
    return { allowed: false, warnings, status: invalid(write.object, error.slice(0, MAX_FINDINGS)) };
  });
}

function reviewWrite(body: unknown, judge: (write: Write) => JsonObject): JsonObject {
  return answerReview(body, ENVELOPE, (request) => {
    if (request.operation === "DELETE" || request.operation === "CONNECT") return { allowed: true };
    if (request.operation !== "CREATE" && request.operation !== "UPDATE") {
      throw new MalformedReview("request.operation is missing or unknown");
    }
    const oldObject = request.operation === "UPDATE" ? servedObject(request, "oldObject") : undefined;
    return judge({ object: servedObject(request, "object"), oldObject, dryRun: request.dryRun === true });
  });
}

function servedObject(request: JsonObject, field: string): JsonObject {
  const object = request[field];
  if (isRecord(object) && findKind(object.kind) && findVersion(object.apiVersion)) return object;
  throw new MalformedReview(`request.${field} is not an object of a kind and version that caphz serves`);
}

/** kubectl prints the causes of a 422, one a line. Other clients print the message. */
function invalid(object: JsonObject, errors: Finding[]): JsonObject {
  const causes = errors.map(({ path, message, fix }) => ({
    reason: "FieldValueInvalid",
    field: path,
    message: `${message}. ${fix}.`,
  }));
  return {
    status: "Failure",
    code: 422,
    reason: "Invalid",
    message: errors.map(formatFinding).join(" "),
    details: { group: GROUP, kind: object.kind, name: valueAt(object, ["metadata", "name"]), causes },
  };
}
