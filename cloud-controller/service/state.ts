/** What the controller notes on a Service, so that a restart does not lose it. A hosted cluster can forge all of it. */
import { STATE_ANNOTATION_PREFIX } from "../../api/names.ts";
import type { ServiceScope } from "./scope.ts";
import { patchService } from "./status.ts";

type Note = "borrowed" | "last-node-selector" | "last-use-private-ip";

export function noteOf({ service }: ServiceScope, note: Note): string | undefined {
  return service.metadata.annotations?.[STATE_ANNOTATION_PREFIX + note];
}

/** Undefined removes a note. */
export async function storeNotes(scope: ServiceScope, notes: { [Name in Note]?: string | undefined }): Promise<void> {
  const changed = Object.entries(notes).filter(([note, text]) => noteOf(scope, note as Note) !== text);
  const annotations = Object.fromEntries(changed.map(([note, text]) => [STATE_ANNOTATION_PREFIX + note, text ?? null]));
  if (changed.length > 0) await patchService(scope, { uid: scope.uid, annotations });
}
