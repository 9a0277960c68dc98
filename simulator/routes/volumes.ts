import { Type } from "typebox";
import { startAction } from "../actions.ts";
import { bodyParser, ID, IDOrName, LabelMap, Name } from "../body.ts";
import { lookUp } from "../catalogue.ts";
import { ApiError, invalid, requireWithin } from "../errors.ts";
import type { Call, ProjectState, Reply, Routes, ServerRecord } from "../state.ts";
import type { Location, Volume } from "../wire.ts";
import {
  changeProtection,
  changeRoutes,
  created,
  deleteRoute,
  type Kind,
  referenced,
  resourceRoutes,
} from "./resource.ts";

const volumes: Kind<Volume> = {
  plural: "volumes",
  of: (project) => project.volumes,
  filters: { status: ["available", "creating"] },
};

export function requireAttachable(volume: Volume, location: Location): void {
  if (volume.server !== null) throw new ApiError("volume_already_attached", "the volume is attached to a server");
  if (volume.location.id !== location.id) throw invalid("volumes", "volume and server are in different locations");
}

export function attachVolume(volume: Volume, server: ServerRecord): void {
  volume.server = server.id;
  server.volumes.push(volume.id);
}

function detachVolume(volume: Volume, project: ProjectState): void {
  const server = project.servers.get(volume.server ?? 0);
  if (server) server.volumes = server.volumes.filter((id) => id !== volume.id);
  volume.server = null;
}

const parseAttach = bodyParser({ server: ID });
const parseCreate = bodyParser({
  name: Name,
  labels: LabelMap,
  size: Type.Integer({ minimum: 10, maximum: 10_240 }),
  format: Type.Optional(Type.Enum(["ext4", "xfs"])),
  location: Type.Optional(IDOrName),
  server: Type.Optional(ID),
});

function create(call: Call): Reply {
  const { world, project } = call;
  const body = parseCreate(call.body);
  if ((body.server === undefined) === (body.location === undefined))
    throw invalid("location", "give a location or a server");
  const server = body.server === undefined ? undefined : referenced(project.servers, "server", body.server);
  const location = server?.location ?? lookUp(world.catalogue.locations, "location", body.location ?? "");
  const identity = project.identify(project.volumes, body);
  requireWithin("volume_limit", world.total((each) => each.volumes.size) + 1, world.quotas.volumes);
  const volume = project.volumes.add({
    ...identity,
    server: null,
    location,
    size: body.size,
    linux_device: `/dev/disk/by-id/scsi-0HC_Volume_${identity.id}`,
    protection: { delete: false },
    status: "creating",
    format: body.format ?? null,
  });
  if (server) attachVolume(volume, server);
  const action = startAction(call, {
    command: "create_volume",
    resources: [{ id: volume.id, type: "volume" }],
    effect: () => (volume.status = "available"),
  });
  return created(volumes, call, volume, { action, next_actions: [] });
}

export const volumeRoutes: Routes = {
  ...resourceRoutes(volumes),
  "POST /volumes": create,
  ...deleteRoute(volumes, (volume) => {
    if (volume.server !== null) throw new ApiError("resource_in_use", "the volume is attached to a server");
  }),
  ...changeRoutes(volumes, {
    change_protection: changeProtection,
    attach: (volume, { project, body }) => {
      const server = referenced(project.servers, "server", parseAttach(body).server);
      requireAttachable(volume, server.location);
      return () => attachVolume(volume, server);
    },
    detach:
      (volume, { project }) =>
      () =>
        detachVolume(volume, project),
  }),
};
