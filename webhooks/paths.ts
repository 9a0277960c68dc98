import { GROUP, type Kind, type Version } from "../api/names.ts";

export const CONVERSION_PATH = "/convert";

/** The paths that controller-runtime would use, and so the labels that its dashboards know. */
export function admissionPath(action: "mutate" | "validate", version: Version, kind: Kind): string {
  return `/${action}-${GROUP.replaceAll(".", "-")}-${version}-${kind.toLowerCase()}`;
}
