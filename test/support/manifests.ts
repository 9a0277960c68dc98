import { parseAllDocuments } from "yaml";
import type { ApiClient } from "./api-server.ts";
import type { Manifest } from "./resources.ts";

export function parseManifests(text: string): Manifest[] {
  return parseAllDocuments(text).flatMap((document) => {
    if (document.errors[0]) throw document.errors[0];
    return (document.toJS() as Manifest | null) ?? [];
  });
}

/** Server-side apply with kubectl, which refuses unknown fields. Objects without a namespace go to `namespace`. */
export function applyManifests(api: ApiClient, objects: readonly Manifest[], namespace?: string): Promise<string> {
  const input = JSON.stringify({ apiVersion: "v1", kind: "List", items: objects });
  return api.kubectl(["apply", "--server-side", "-f", "-", ...(namespace ? ["-n", namespace] : [])], { input });
}

export function secretManifest(metadata: Manifest["metadata"], stringData: Record<string, string>): Manifest {
  return { apiVersion: "v1", kind: "Secret", metadata, stringData };
}
