import { Type } from "typebox";
import { type ActionPlan, startAction } from "../actions.ts";
import { bodyParser, Flag, ID, IDOrName, LabelMap, Name, Text } from "../body.ts";
import { includedTraffic, lookUp } from "../catalogue.ts";
import { ApiError, invalid, requireWithin } from "../errors.ts";
import { type AddressWish, chooseAddresses, leaveNetwork, requireRoom, takeAddresses } from "../membership.ts";
import { defaultPointer, hostAddress } from "../public-addresses.ts";
import { reselectAllLater, targetCount } from "../selections.ts";
import type { Call, LoadBalancerRecord, NetworkRecord, ProjectState, Reply, Routes, World } from "../state.ts";
import { viewLoadBalancer } from "../views.ts";
import type { Location } from "../wire.ts";
import { certificateCount, ServiceBody, serviceChanges, withService } from "./load-balancer-services.ts";
import {
  addTarget,
  isPrivateTarget,
  networkOf,
  requireNetwork,
  TargetBody,
  targetChanges,
} from "./load-balancer-targets.ts";
import { freePrimaryIP, releaseIP } from "./primary-ips.ts";
import * as shared from "./resource.ts";

const balancers: shared.Kind<LoadBalancerRecord> = {
  plural: "load_balancers",
  of: (project) => project.loadBalancers,
  view: viewLoadBalancer,
};

const Algorithm = Type.Object({ type: Type.Enum(["round_robin", "least_connections"]) });
const parseAlgorithm = bodyParser(Algorithm.properties);
const parseType = bodyParser({ load_balancer_type: IDOrName });
const parseAttach = bodyParser({ network: ID, ip: Text, ip_range: Text });
const parseCreate = bodyParser({
  name: Name,
  labels: LabelMap,
  load_balancer_type: IDOrName,
  algorithm: Type.Optional(Algorithm),
  location: Type.Optional(IDOrName),
  network_zone: Text,
  network: Type.Optional(ID),
  public_interface: Flag,
  public_net: Type.Optional(Type.Object({ ipv4: Type.Optional(ID), ipv6: Type.Optional(ID) })),
  services: Type.Optional(Type.Array(ServiceBody)),
  targets: Type.Optional(Type.Array(TargetBody)),
});
type Body = ReturnType<typeof parseCreate>;

function chooseLocation({ catalogue }: World, { location, network_zone }: Body): Location {
  if ((location === undefined) === (network_zone === undefined))
    throw invalid("location", "give a location or a network_zone");
  if (location !== undefined) return lookUp(catalogue.locations, "location", location);
  const inZone = catalogue.locations.find((each) => each.network_zone === network_zone);
  if (!inZone) throw invalid("network_zone", "is unknown");
  return inZone;
}

function build({ world, project }: Call, body: Body): LoadBalancerRecord {
  const identity = project.identify(project.loadBalancers, body);
  const location = chooseLocation(world, body);
  return {
    ...identity,
    public_net: {
      enabled: body.public_interface ?? true,
      ipv4: { ip: null, dns_ptr: null },
      ipv6: { ip: null, dns_ptr: null },
    },
    private_net: [],
    location,
    load_balancer_type: lookUp(world.catalogue.loadBalancerTypes, "load_balancer_type", body.load_balancer_type),
    protection: { delete: false },
    services: [],
    targets: new Map(),
    algorithm: { type: body.algorithm?.type ?? "round_robin" },
    outgoing_traffic: 0,
    ingoing_traffic: 0,
    included_traffic: includedTraffic,
    primaryIPs: (["ipv4", "ipv6"] as const).flatMap((family) => {
      const id = body.public_net?.[family];
      return id === undefined ? [] : [freePrimaryIP(project, id, family, location)];
    }),
  };
}

function giveAddresses({ addresses }: World, { public_net, primaryIPs }: LoadBalancerRecord): void {
  const ipv4 = primaryIPs.find(({ type }) => type === "ipv4")?.ip ?? addresses.ipv4();
  const ipv6 = primaryIPs.find(({ type }) => type === "ipv6")?.ip ?? `${addresses.ipv6Network()}/64`;
  public_net.ipv4 = { ip: ipv4, dns_ptr: defaultPointer(ipv4) };
  public_net.ipv6 = { ip: hostAddress(ipv6), dns_ptr: null };
}

/** The address is taken at once, and shows on the load balancer when the action ends. */
function join(
  project: ProjectState,
  balancer: LoadBalancerRecord,
  network: NetworkRecord,
  wish?: AddressWish,
): Partial<ActionPlan> {
  requireRoom(project.world, network);
  const [ip = ""] = takeAddresses(network, balancer.id, chooseAddresses(network, balancer.location, wish));
  return {
    effect: () => {
      project.networks.require(network.id).load_balancers.push(balancer.id);
      balancer.private_net.push({ network: network.id, ip });
    },
    onFailure: () => leaveNetwork(network, balancer.id),
  };
}

/** The public interface may be off without a network: HCCM creates private load balancers so, and then attaches them. */
function create(call: Call): Reply {
  const { world, project } = call;
  const body = parseCreate(call.body);
  const balancer = build(call, body);
  const network = body.network === undefined ? undefined : shared.referenced(project.networks, "network", body.network);
  for (const service of body.services ?? []) balancer.services = withService(project, balancer, service);
  for (const target of body.targets ?? []) addTarget(project, balancer, network, target)();
  requireWithin("load_balancer_limit", world.total((each) => each.loadBalancers.size) + 1, world.quotas.loadBalancers);
  const joining = network && join(project, balancer, network);

  project.loadBalancers.add(balancer);
  for (const ip of balancer.primaryIPs) Object.assign(ip, { assignee_type: "load_balancer", assignee_id: balancer.id });
  const action = startAction(call, {
    command: "create_load_balancer",
    resources: [{ id: balancer.id, type: "load_balancer" }],
    effect: () => {
      project.loadBalancers.require(balancer.id);
      joining?.effect?.();
      giveAddresses(world, balancer);
    },
    onFailure: joining?.onFailure,
  });
  return shared.created(balancers, call, balancer, { action });
}

function remove(call: Call): Reply {
  const { world, project } = call;
  const balancer = shared.idle(balancers, call);
  shared.requireUnprotected(balancer);
  const destroy = (): void => {
    project.loadBalancers.remove(balancer);
    for (const network of project.networks.values()) leaveNetwork(network, balancer.id);
    for (const ip of balancer.primaryIPs) releaseIP(project, ip);
  };
  if (!world.switches.loadBalancerDeleteAction) {
    destroy();
    return { status: 204 };
  }
  project.loadBalancers.hide(balancer);
  const action = startAction(call, {
    command: "delete_load_balancer",
    resources: [{ id: balancer.id, type: "load_balancer" }],
    effect: destroy,
    onFailure: () => project.loadBalancers.add(balancer),
  });
  return { status: 201, body: { action } };
}

const changes: Record<string, shared.Change<LoadBalancerRecord>> = {
  ...serviceChanges,
  ...targetChanges,
  change_protection: shared.changeProtection,
  change_algorithm: (balancer, { body }) => {
    const { type } = parseAlgorithm(body);
    return () => (balancer.algorithm = { type });
  },
  change_dns_ptr: ({ public_net: { ipv4, ipv6 } }, { body }) => {
    const { ip, dns_ptr } = shared.parsePointer(body);
    const address = [ipv4, ipv6].find((each) => each.ip === ip);
    if (!address) throw invalid("ip", "does not belong to the load balancer");
    return () => (address.dns_ptr = dns_ptr ?? (address === ipv4 ? defaultPointer(ip) : null));
  },
  change_type: (balancer, { world, project, body }) => {
    const type = lookUp(world.catalogue.loadBalancerTypes, "load_balancer_type", parseType(body).load_balancer_type);
    const fits =
      targetCount(balancer) <= type.max_targets &&
      balancer.services.length <= type.max_services &&
      certificateCount(balancer.services) <= type.max_assigned_certificates;
    if (!fits) throw new ApiError("invalid_load_balancer_type", "the type is too small for this load balancer");
    return () => {
      balancer.load_balancer_type = type;
      reselectAllLater(project);
    };
  },
  detach_from_network: (balancer, { world, project, body }) => {
    const named = project.networks.require(parseAttach(body).network);
    const network = requireNetwork(named.members.has(balancer.id) ? named : undefined);
    const closed = world.switches.detachNeedsPublicInterface && !balancer.public_net.enabled;
    if (closed || balancer.targets.values().some(isPrivateTarget)) {
      throw new ApiError("service_error", "the load balancer has private targets or no public interface");
    }
    return () => {
      balancer.private_net = [];
      leaveNetwork(network, balancer.id);
    };
  },
  enable_public_interface: (balancer) => () => (balancer.public_net.enabled = true),
  disable_public_interface: (balancer, { project }) => {
    requireNetwork(networkOf(project, balancer));
    if (!balancer.targets.values().every(isPrivateTarget)) {
      throw new ApiError("targets_without_use_private_ip", "the load balancer has targets that use public IPs");
    }
    return () => (balancer.public_net.enabled = false);
  },
};

export const loadBalancerRoutes: Routes = {
  ...shared.resourceRoutes(balancers),
  ...shared.changeRoutes(balancers, changes),
  ...shared.actionRoute(balancers, "attach_to_network", (balancer, { project, body }) => {
    const { network: id, ip, ip_range } = parseAttach(body);
    const network = project.networks.require(id);
    if (networkOf(project, balancer))
      throw new ApiError("load_balancer_already_attached", "the load balancer is in a network");
    return join(project, balancer, network, { ip, ip_range });
  }),
  "POST /load_balancers": create,
  "DELETE /load_balancers/{id}": remove,
};
