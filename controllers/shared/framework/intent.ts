import { BLOCK_MOVE_ANNOTATION } from "../../../api/names.ts";
import type { Intent } from "../../../hetzner/once.ts";
import type { KubeObject } from "../../../runtime/index.ts";
import { annotation, STATE } from "../objects/index.ts";
import type { Owner } from "./reconciliation.ts";

/** The value of the block-move annotation when it is ours. */
const BLOCKS_MOVE = "caphz";

/** The annotations that take our block on clusterctl move off an object. */
export function unblockMove(object: KubeObject): Record<string, null> {
  return annotation(object, BLOCK_MOVE_ANNOTATION) === BLOCKS_MOVE ? { [BLOCK_MOVE_ANNOTATION]: null } : {};
}

/** The annotations that store a create's intent. clusterctl move waits while they stand. */
export function intending(value: string): Record<string, string> {
  return { [STATE.creating]: value, [BLOCK_MOVE_ANNOTATION]: BLOCKS_MOVE };
}

/** The annotations that end an intent, if the object has one. */
export function endingIntent(object: KubeObject): Record<string, string | null> {
  return annotation(object, STATE.creating) ? { [STATE.creating]: "", ...unblockMove(object) } : {};
}

/** The intent of an object that creates one resource. It is stored together with the finalizer. */
export function intentOf(owner: Pick<Owner, "object" | "store">): Intent {
  return {
    id: owner.object.metadata.uid ?? "",
    name: annotation(owner.object, STATE.creating),
    store: (name) => owner.store({ finalizer: true, annotations: intending(name) }),
    withdraw: () => owner.store({ annotations: endingIntent(owner.object) }),
  };
}
