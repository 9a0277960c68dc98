import { Type } from "typebox";
import { bodyParser, LabelMap, Name } from "../body.ts";
import { ApiError, requireWithin } from "../errors.ts";
import type { Routes, ServerRecord, World } from "../state.ts";
import type { PlacementGroup } from "../wire.ts";
import { created, deleteRoute, type Kind, resourceRoutes } from "./resource.ts";

const groups: Kind<PlacementGroup> = {
  plural: "placement_groups",
  of: (project) => project.placementGroups,
  filters: { type: ["spread"] },
};

export function requireSlot(world: World, group: PlacementGroup): void {
  if (group.servers.length < world.limits.placementGroupServers) return;
  throw new ApiError("service_error", `placement group ${group.id} contains already ${group.servers.length} servers`);
}

export function leaveGroup(server: ServerRecord): void {
  const group = server.placement_group;
  if (group) group.servers = group.servers.filter((id) => id !== server.id);
  server.placement_group = null;
}

const parseCreate = bodyParser({ name: Name, type: Type.Literal("spread"), labels: LabelMap });

export const placementGroupRoutes: Routes = {
  ...resourceRoutes(groups),
  ...deleteRoute(groups, (group, { world, project }) => {
    if (group.servers.length > 0 && world.switches.membersBlockGroupDelete) {
      throw new ApiError("resource_in_use", "the placement group still has servers");
    }
    for (const server of group.servers.flatMap((id) => project.servers.get(id) ?? [])) leaveGroup(server);
  }),
  "POST /placement_groups": (call) => {
    const { placementGroups } = call.project;
    const identity = call.project.identify(placementGroups, parseCreate(call.body));
    requireWithin("placement_group_limit", placementGroups.size + 1, call.world.limits.placementGroups);
    return created(groups, call, placementGroups.add({ ...identity, type: "spread", servers: [] }), { action: null });
  },
};
