import { type Static, Type } from "typebox";
import { bodyParser, Flag, ID, LabelMap, Name, Text } from "../body.ts";
import { ApiError, invalid, requireWithin } from "../errors.ts";
import { contains, formatIP, isPrivate, overlap, parseIP, parseRange, type Range } from "../ip-range.ts";
import { isReserved } from "../membership.ts";
import { reselectAllLater } from "../selections.ts";
import type { Call, NetworkRecord, Reply, Routes, World } from "../state.ts";
import { viewNetwork } from "../views.ts";
import type { Route, Subnet } from "../wire.ts";
import * as shared from "./resource.ts";

const defaultRoute = "0.0.0.0/0";

const SubnetBody = Type.Object({
  type: Type.Enum(["cloud", "server", "vswitch"]),
  ip_range: Text,
  network_zone: Type.String(),
  vswitch_id: Type.Optional(ID),
});
const RouteBody = Type.Object({ destination: Type.String(), gateway: Type.String() });
const parseSubnet = bodyParser(SubnetBody.properties);
const parseRoute = bodyParser(RouteBody.properties);
const parseRangeBody = bodyParser({ ip_range: Type.String() });
const parseUpdate = bodyParser({ expose_routes_to_vswitch: Flag });
const parseCreate = bodyParser({
  name: Name,
  labels: LabelMap,
  ip_range: Type.String(),
  subnets: Type.Optional(Type.Array(SubnetBody)),
  routes: Type.Optional(Type.Array(RouteBody)),
  expose_routes_to_vswitch: Flag,
});

const networks: shared.Kind<NetworkRecord> = {
  plural: "networks",
  of: (project) => project.networks,
  view: viewNetwork,
  update: (network, { body }) => {
    network.expose_routes_to_vswitch = parseUpdate(body).expose_routes_to_vswitch ?? network.expose_routes_to_vswitch;
  },
};

function networkRange(text: string): Range {
  const range = parseRange(text);
  if (!isPrivate(range) || range.prefix > 24) throw invalid("ip_range", "must be a private range of /24 or larger");
  return range;
}

function isOccupied(network: NetworkRecord, range: Range): boolean {
  const used = [
    ...network.subnets.map(({ ip_range }) => ip_range),
    ...network.routes.map(({ destination }) => destination),
  ];
  return used.some((text) => text !== defaultRoute && overlap(parseRange(text), range));
}

function firstFreeSubnet(network: NetworkRecord): string {
  const { first, last } = parseRange(network.ip_range);
  for (let start = first; start < last; start += 256) {
    if (!isOccupied(network, { first: start, last: start + 255, prefix: 24 })) return `${formatIP(start)}/24`;
  }
  throw invalid("ip_range", "the network has no free /24");
}

function checkVSwitch(world: World, network: NetworkRecord, body: Static<typeof SubnetBody>): void {
  if ((body.type === "vswitch") !== (body.vswitch_id !== undefined))
    throw invalid("vswitch_id", "goes with the type vswitch");
  if (body.type !== "vswitch") return;
  if (body.network_zone !== "eu-central") throw invalid("network_zone", "vSwitches exist in eu-central only");
  const all = [network, ...world.projects.flatMap((project) => [...project.networks.values()])];
  if (all.some(({ subnets }) => subnets.some(({ vswitch_id }) => vswitch_id === body.vswitch_id))) {
    throw new ApiError("vswitch_id_already_used", "the vSwitch already serves a network");
  }
}

function newSubnet(world: World, network: NetworkRecord, body: Static<typeof SubnetBody>): Subnet {
  const { type, network_zone, ip_range = firstFreeSubnet(network), vswitch_id = null } = body;
  const range = parseRange(ip_range);
  const whole = parseRange(network.ip_range);
  if (!world.catalogue.locations.some((each) => each.network_zone === network_zone))
    throw invalid("network_zone", "is unknown");
  if (network.subnets.some((each) => each.network_zone !== network_zone))
    throw invalid("network_zone", "differs from the other subnets");
  if (range.prefix > 30 || !contains(whole, range))
    throw invalid("ip_range", "must be /30 or larger, inside the network");
  if (isOccupied(network, range)) throw invalid("ip_range", "overlaps a subnet or a route");
  checkVSwitch(world, network, body);
  requireWithin("subnet_limit", network.subnets.length + 1, world.limits.networkSubnets);
  return {
    type,
    ip_range,
    network_zone,
    vswitch_id,
    gateway: formatIP((type === "vswitch" ? range : whole).first + 1),
  };
}

function newRoute(world: World, network: NetworkRecord, { destination, gateway }: Route): Route {
  const range = parseRange(destination, "destination");
  const via = parseIP("gateway", gateway);
  if (destination !== defaultRoute && !isPrivate(range)) throw invalid("destination", "must be private or 0.0.0.0/0");
  const clashes =
    destination === defaultRoute
      ? network.routes.some((each) => each.destination === defaultRoute)
      : isOccupied(network, range);
  if (clashes) throw invalid("destination", "overlaps a subnet or another route");
  if (!contains(parseRange(network.ip_range), via) || isReserved(network, via)) {
    throw invalid("gateway", "must be an address of the network that is not reserved");
  }
  if (network.subnets.some(({ type, ip_range }) => type === "vswitch" && contains(parseRange(ip_range), via))) {
    throw invalid("gateway", "must not be behind a vSwitch");
  }
  requireWithin("route_limit", network.routes.length + 1, world.limits.networkRoutes);
  return { destination, gateway };
}

function create(call: Call): Reply {
  const { world, project } = call;
  const body = parseCreate(call.body);
  networkRange(body.ip_range);
  const network: NetworkRecord = {
    ...project.identify(project.networks, body),
    ip_range: body.ip_range,
    subnets: [],
    routes: [],
    servers: [],
    load_balancers: [],
    protection: { delete: false },
    expose_routes_to_vswitch: body.expose_routes_to_vswitch ?? false,
    members: new Map(),
    taken: new Set(),
    searchFrom: new Map(),
  };
  for (const subnet of body.subnets ?? []) network.subnets.push(newSubnet(world, network, subnet));
  for (const route of body.routes ?? []) network.routes.push(newRoute(world, network, route));
  requireWithin("network_limit", world.total((each) => each.networks.size) + 1, world.quotas.networks);
  return shared.created(networks, call, project.networks.add(network));
}

const changes: Record<string, shared.Change<NetworkRecord>> = {
  change_protection: shared.changeProtection,
  add_subnet: (network, { world, body }) => {
    const subnet = newSubnet(world, network, parseSubnet(body));
    return () => network.subnets.push(subnet);
  },
  delete_subnet: (network, { body }) => {
    const { ip_range } = parseRangeBody(body);
    const range = parseRange(ip_range);
    const index = network.subnets.findIndex((subnet) => subnet.ip_range === ip_range);
    if (index < 0) throw new ApiError("not_found", "subnet not found");
    if (network.taken.values().some((address) => contains(range, address))) {
      throw new ApiError("service_error", "cannot remove subnet because resources are attached to it");
    }
    return () => network.subnets.splice(index, 1);
  },
  add_route: (network, { world, body }) => {
    const route = newRoute(world, network, parseRoute(body));
    return () => network.routes.push(route);
  },
  delete_route: (network, { body }) => {
    const { destination, gateway } = parseRoute(body);
    const index = network.routes.findIndex((route) => route.destination === destination && route.gateway === gateway);
    if (index < 0) throw new ApiError("not_found", "route not found");
    return () => network.routes.splice(index, 1);
  },
  change_ip_range: (network, { body }) => {
    const { ip_range } = parseRangeBody(body);
    const [wanted, current] = [networkRange(ip_range), parseRange(network.ip_range)];
    if (wanted.first !== current.first || !contains(wanted, current)) throw invalid("ip_range", "can only be extended");
    return () => (network.ip_range = ip_range);
  },
};

export const networkRoutes: Routes = {
  ...shared.resourceRoutes(networks),
  ...shared.changeRoutes(networks, changes),
  ...shared.deleteRoute(networks, (network, { project, written }) => {
    for (const id of network.members.keys()) {
      const member = project.servers.get(id) ?? project.loadBalancers.get(id);
      const index = member?.private_net.findIndex((each) => each.network === network.id) ?? -1;
      if (index >= 0) member?.private_net.splice(index, 1);
      written.add(id);
    }
    reselectAllLater(project);
  }),
  "POST /networks": create,
};
