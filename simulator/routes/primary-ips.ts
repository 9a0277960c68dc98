import { Type } from "typebox";
import { bodyParser, Flag, ID, IDOrName, LabelMap, Name } from "../body.ts";
import { lookUp } from "../catalogue.ts";
import { ApiError, invalid, requireWithin } from "../errors.ts";
import { defaultPointer } from "../public-addresses.ts";
import { reselectLater } from "../selections.ts";
import type { Call, ProjectState, Reply, Routes, ServerRecord, World } from "../state.ts";
import { isTarget } from "../views.ts";
import type { Location, PrimaryIP, Resource } from "../wire.ts";
import * as shared from "./resource.ts";

type Family = PrimaryIP["type"];

const parseUpdate = bodyParser({ auto_delete: Flag });

const primaryIPs: shared.Kind<PrimaryIP> = {
  plural: "primary_ips",
  of: (project) => project.primaryIPs,
  filters: { ip: "any" },
  sortFields: ["id", "created"],
  update: (ip, { body }) => {
    const { auto_delete = ip.auto_delete } = parseUpdate(body);
    if (auto_delete && ip.protection.delete) throw new ApiError("protected", "a protected IP cannot have auto_delete");
    ip.auto_delete = auto_delete;
  },
};

export function requireIPQuota(world: World, additional: number): void {
  if (additional === 0) return;
  requireWithin("primary_ip_limit", world.total((each) => each.primaryIPs.size) + additional, world.quotas.primaryIPs);
}

export function addPrimaryIP(project: ProjectState, type: Family, location: Location, given?: Resource): PrimaryIP {
  const { world } = project;
  const id = given?.id ?? world.nextID();
  const ip = type === "ipv4" ? world.addresses.ipv4() : `${world.addresses.ipv6Network()}/64`;
  return project.primaryIPs.add({
    ...(given ?? { id, name: `primary_ip-${id}`, labels: {}, created: world.timestamp() }),
    type,
    ip,
    blocked: false,
    location,
    dns_ptr: type === "ipv4" ? [{ ip, dns_ptr: defaultPointer(ip) }] : [],
    protection: { delete: false },
    auto_delete: given === undefined,
    assignee_type: "unassigned",
    assignee_id: null,
  });
}

/** Resolves an existing IP that a create request names. */
export function freePrimaryIP(project: ProjectState, id: number, type: Family, location: Location): PrimaryIP {
  const ip = shared.referenced(project.primaryIPs, `public_net.${type}`, id);
  if (ip.type !== type) throw new ApiError("primary_ip_version_mismatch", `primary IP ${id} is not ${type}`);
  if (ip.assignee_id !== null) throw new ApiError("primary_ip_assigned", `primary IP ${id} is already assigned`);
  requireSameLocation(ip, location);
  return ip;
}

function requireSameLocation(ip: PrimaryIP, location: Location): void {
  if (ip.location.id === location.id) return;
  throw new ApiError("primary_ip_datacenter_mismatch", `primary IP ${ip.id} is in another location`);
}

export function assignIP(primaryIP: PrimaryIP, server: ServerRecord): void {
  const { id, ip, blocked, dns_ptr } = primaryIP;
  primaryIP.assignee_type = "server";
  primaryIP.assignee_id = server.id;
  if (primaryIP.type === "ipv4") server.public_net.ipv4 = { id, ip, blocked, dns_ptr: dns_ptr[0]?.dns_ptr ?? "" };
  else server.public_net.ipv6 = { id, ip, blocked, dns_ptr };
}

function unassign(ip: PrimaryIP): void {
  ip.assignee_type = "unassigned";
  ip.assignee_id = null;
}

/** What happens to an IP when its holder is deleted. */
export function releaseIP(project: ProjectState, ip: PrimaryIP): void {
  unassign(ip);
  if (ip.auto_delete) project.primaryIPs.remove(ip);
}

export function requireStopped(server: ServerRecord): void {
  if (server.status !== "off") throw new ApiError("server_not_stopped", "the server must be powered off");
}

function requireVacancy(server: ServerRecord, type: Family): void {
  requireStopped(server);
  if (server.public_net[type]) throw new ApiError(`server_has_${type}`, `the server already has an ${type} address`);
}

const parseAssign = bodyParser({ assignee_type: Type.Literal("server"), assignee_id: ID });
const parseCreate = bodyParser({
  name: Name,
  labels: LabelMap,
  type: Type.Enum(["ipv4", "ipv6"]),
  location: Type.Optional(IDOrName),
  assignee_id: Type.Optional(ID),
  auto_delete: Flag,
});

function create(call: Call): Reply {
  const { world, project } = call;
  const { assignee_id, ...body } = parseCreate(call.body);
  if ((assignee_id === undefined) === (body.location === undefined))
    throw invalid("location", "give a location or an assignee_id");
  const server = assignee_id === undefined ? undefined : shared.referenced(project.servers, "assignee_id", assignee_id);
  if (server) requireVacancy(server, body.type);
  const location = server?.location ?? lookUp(world.catalogue.locations, "location", body.location ?? "");
  const identity = project.identify(project.primaryIPs, body);
  requireIPQuota(world, 1);
  const ip = addPrimaryIP(project, body.type, location, identity);
  ip.auto_delete = body.auto_delete ?? false;
  if (server) assignIP(ip, server);
  return shared.created(primaryIPs, call, ip);
}

const changes: Record<string, shared.Change<PrimaryIP>> = {
  assign: (ip, { project, body }) => {
    const server = shared.referenced(project.servers, "assignee_id", parseAssign(body).assignee_id);
    if (ip.assignee_id !== null) throw new ApiError("primary_ip_already_assigned", "the IP is already assigned");
    requireVacancy(server, ip.type);
    requireSameLocation(ip, server.location);
    return () => {
      assignIP(ip, server);
      reselectLater(project, server);
    };
  },
  unassign: (ip, { project }) => {
    if (ip.assignee_id === null) return () => undefined;
    const server = project.servers.get(ip.assignee_id);
    if (!server)
      throw new ApiError("locked", "the IP is held by a load balancer, or by a server that is being deleted");
    requireStopped(server);
    if (ip.type === "ipv4" && project.loadBalancers.values().some((balancer) => isTarget(balancer, server.id))) {
      throw new ApiError("server_is_load_balancer_target", "the address is the target of a load balancer");
    }
    return () => {
      unassign(ip);
      server.public_net[ip.type] = null;
      reselectLater(project, server);
    };
  },
  change_protection: (ip, call) => {
    if (ip.auto_delete) throw invalid("delete", "protection needs auto_delete to be false");
    return shared.changeProtection(ip, call);
  },
  change_dns_ptr: (ip, { project, body }) => {
    const pointer = shared.parsePointer(body);
    const owned = ip.type === "ipv4" ? pointer.ip === ip.ip : pointer.ip.startsWith(ip.ip.replace(":/64", ""));
    if (!owned) throw invalid("ip", "does not belong to the primary IP");
    const name = pointer.dns_ptr ?? (ip.type === "ipv4" ? defaultPointer(ip.ip) : undefined);
    return () => {
      ip.dns_ptr = ip.dns_ptr.filter((each) => each.ip !== pointer.ip);
      if (name) ip.dns_ptr.push({ ip: pointer.ip, dns_ptr: name });
      const server = project.servers.get(ip.assignee_id ?? 0);
      if (server) assignIP(ip, server);
    };
  },
};

export const primaryIPRoutes: Routes = {
  ...shared.resourceRoutes(primaryIPs),
  ...shared.changeRoutes(primaryIPs, changes),
  ...shared.deleteRoute(primaryIPs, (ip) => {
    if (ip.assignee_id !== null) throw new ApiError("must_be_unassigned", "the primary IP must be unassigned first");
  }),
  "POST /primary_ips": create,
};
