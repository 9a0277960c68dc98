import { isDeepStrictEqual } from "node:util";
import type { wire } from "../../../simulator/index.ts";
import { type Edit, inForce, isBad } from "../plan/edits.ts";

export function* mismatch(what: string, actual: unknown, wanted: unknown): Generator<string> {
  if (!isDeepStrictEqual(actual, wanted)) yield `${what}: ${JSON.stringify(actual)}, not ${JSON.stringify(wanted)}`;
}

/** Good edits need to show only once no mistake stands beside them. */
export function* unappliedEdits(
  owner: string,
  edits: readonly Edit[],
  balancer: wire.LoadBalancer,
  certificates: readonly wire.Certificate[],
): Generator<string> {
  if (edits.some(isBad)) return;
  for (const edit of inForce(edits))
    if (edit.shows?.(balancer, certificates) === false) yield `The edit of ${edit.field} of ${owner} is not applied`;
}
