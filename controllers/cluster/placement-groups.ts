import { carries } from "../../hetzner/ownership.ts";
import { ready } from "../../runtime/index.ts";
import type { Result } from "../shared/conditions/index.ts";
import { clusterIntent, type ClusterScope, labelsFor, spreadGroup } from "../shared/resources/index.ts";

export async function reconcilePlacementGroups(scope: ClusterScope): Promise<Result> {
  const { project, caller, reconciliation } = scope;
  const declared = (scope.spec.hcloudPlacementGroups ?? []).map(({ name }) => ({
    name,
    spread: spreadGroup(scope, name),
  }));
  if (declared.length === 0 && !reconciliation.status.hcloudPlacementGroups) return ready();
  await project.placementGroups.load(caller);
  const listed = [];
  for (const { name, spread } of declared) {
    const groups = await project.spread.tidy(spread, caller, clusterIntent(scope, spread.nameOf(1)));
    for (const { id, type, servers } of groups) {
      listed.push({
        id,
        name,
        type,
        servers: project.servers.currentMembers(servers, project.servers.inPlacementGroup(id)),
      });
    }
  }
  // A group that has left the spec goes once its last server has.
  for (const { id, labels, type } of project.placementGroups.owned(labelsFor(scope, "placement-group"))) {
    if (declared.some(({ spread }) => carries({ labels }, spread.labels))) continue;
    await project.spread.deleteIfEmpty(id, caller);
    if (project.placementGroups.get(id)) listed.push({ id, type });
  }
  // Hetzner lists a deleted server in its group for a moment longer.
  const lingering = listed
    .slice(1)
    .some(
      ({ id }) => project.servers.inPlacementGroup(id).length === 0 && project.placementGroups.get(id)?.servers.length,
    );
  if (lingering) reconciliation.requeueAfter(60_000);
  reconciliation.status.hcloudPlacementGroups = listed.length > 0 ? listed : undefined;
  return ready();
}
