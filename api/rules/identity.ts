import { type Finding, forEachItem, refuse, under, warn } from "../finding.ts";
import type { HetznerClusterIdentitySpec } from "../v1beta2/index.ts";
import { checkLabel, checkLabels } from "./shared.ts";

export function* checkIdentity({ secretRef, allowedNamespaces }: HetznerClusterIdentitySpec): Generator<Finding> {
  if (!secretRef.key.hcloudToken) yield refuse("secretRef.key.hcloudToken", "is empty", "Name the token's data key");
  const { list, selector } = allowedNamespaces ?? {};
  if (!selector) {
    if (!list?.length)
      yield warn("allowedNamespaces", "is empty, so no cluster may use the identity", "Set list or selector");
    return;
  }
  const path = "allowedNamespaces.selector";
  if (Object.keys(selector.matchLabels ?? {}).length === 0 && !selector.matchExpressions?.length) {
    yield warn(path, "is empty, so every namespace may use the token", "Add labels to match, unless that is meant");
  }
  yield* under(`${path}.matchLabels`, checkLabels(selector.matchLabels));
  yield* forEachItem(`${path}.matchExpressions`, selector.matchExpressions, function* ({ key, operator, values = [] }) {
    yield* under("key", checkLabel(key, ""));
    const takesValues = operator === "In" || operator === "NotIn";
    if (takesValues && values.length === 0) yield refuse("values", `is needed for ${operator}`, "List at least one");
    if (!takesValues && values.length > 0) yield refuse("values", `does not apply to ${operator}`, "Remove it");
  });
}
