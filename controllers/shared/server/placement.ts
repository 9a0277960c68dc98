import { SERVERS_PER_GROUP, type Slot } from "../../../hetzner/spread.ts";
import type { PlacementGroup } from "../../../hetzner/wire.ts";
import { ready, stalled } from "../../../runtime/index.ts";
import { describeReference, type Result } from "../conditions/index.ts";
import { isManagedElsewhere } from "../objects/index.ts";
import { spreadGroup } from "../resources/index.ts";
import type { PlanScope, ServerScope } from "./scope.ts";

/** The user's placement group, or the name of one of the cluster's, if the server has either. */
export async function findGroup(scope: PlanScope): Promise<Result<PlacementGroup | string | undefined>> {
  const { project, caller, hetznerCluster: cluster, missingRetryMs } = scope;
  const { placementGroupName: name, existingPlacementGroup } = scope.spec;
  // The owner of a managed-by cluster lists its groups in the status.
  const listedID = isManagedElsewhere(cluster)
    ? cluster.status?.hcloudPlacementGroups?.find((each) => each.name === name)?.id
    : undefined;
  const ref = existingPlacementGroup ?? (name && listedID ? { id: listedID } : undefined);
  if (ref) {
    const group = await project.placementGroups.resolve(ref, caller);
    if (!group)
      return stalled(
        "PlacementGroupNotFound",
        `The project has no placement group ${describeReference(ref)}. Create it, or correct the reference.`,
        missingRetryMs,
      );
    return ready(group);
  }
  if (name === undefined) return ready(undefined);
  if (isManagedElsewhere(cluster))
    return stalled(
      "PlacementGroupNotFound",
      "caphz creates no placement group for a managed-by cluster. Use spec.existingPlacementGroup.",
    );
  if (!cluster.spec.hcloudPlacementGroups?.some((group) => group.name === name)) {
    return stalled(
      "PlacementGroupNotFound",
      `spec.placementGroupName ${JSON.stringify(name)} is not in spec.hcloudPlacementGroups of HetznerCluster ${cluster.metadata.name}. Add it there.`,
    );
  }
  return ready(name);
}

/** Finds the server a place in its placement group, if it has one. Spreading is never dropped. */
export async function reservePlace(scope: ServerScope): Promise<Result<Slot | undefined>> {
  const { project, caller } = scope;
  const found = await findGroup(scope);
  if (found.state !== "ready") return found;
  const group = found.status;
  if (group === undefined) return ready(undefined);
  if (typeof group === "string") return ready(await project.spread.reserve(spreadGroup(scope, group), caller));
  if (project.spread.hasRoom(group.id)) return ready({ groupID: group.id, release: () => {} });
  return stalled(
    "PlacementGroupFull",
    `Placement group ${group.name} (${group.id}) holds its ${SERVERS_PER_GROUP} servers. Free a place, or use spec.placementGroupName, which opens more groups.`,
    60_000,
  );
}
