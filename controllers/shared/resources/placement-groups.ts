import { resourceName } from "../../../hetzner/ownership.ts";
import type { SpreadGroup } from "../../../hetzner/spread.ts";
import { labelsFor, type LookupScope } from "./scope.ts";

export function spreadGroup(scope: LookupScope, name: string): SpreadGroup {
  const { context, hetznerCluster, identity } = scope;
  const first = context.hooks.groupName(hetznerCluster, name) ?? resourceName(identity, name);
  return {
    labels: labelsFor(scope, "placement-group", name),
    extraLabels: context.hooks.extraLabels(hetznerCluster),
    // The ordinal follows the ID, where no group's own name can put it.
    nameOf: (ordinal) => (ordinal > 1 ? `${resourceName(identity, name)}-${ordinal}` : first),
  };
}
