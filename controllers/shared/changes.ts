import { isDeepStrictEqual } from "node:util";
import type { Change, KubeObject } from "../../runtime/index.ts";

/** Whether a change touches what `read` takes from the object. Additions and deletions always do. */
export function differs<T>({ type, object, previous }: Change<T>, read: (object: T) => unknown): boolean {
  return type !== "updated" || previous === undefined || !isDeepStrictEqual(read(object), read(previous));
}

/** Whether a reconciler should wake for a change of its own object. Waking for its own writes would bypass the backoff. */
export function isNews<T extends KubeObject & { spec?: unknown; status?: { conditions?: unknown[] } }>(
  change: Change<T>,
): boolean {
  const read = ({ metadata, spec }: T): unknown => [spec, { ...metadata, resourceVersion: undefined }];
  const statusLost =
    change.previous?.status?.conditions !== undefined && change.object.status?.conditions === undefined;
  return statusLost || (!change.echo && differs(change, read));
}
