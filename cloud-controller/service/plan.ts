/** Checks a Service against Hetzner and works out its load balancer. Nothing here writes, so a refusal changes nothing. */
import ipaddr from "ipaddr.js";
import { privateIP } from "../../hetzner/addresses.ts";
import { MISS_REFRESH_MS } from "../../hetzner/collection.ts";
import type { WantedLoadBalancer } from "../../hetzner/load-balancer-changes.ts";
import type { LoadBalancer, LoadBalancerType, Network } from "../../hetzner/wire.ts";
import { invalid, type Options } from "./annotations.ts";
import { type ManagedCertificate, managedCertificate, namedCertificates } from "./certificates.ts";
import { wantedServices } from "./ports.ts";
import type { Refusal } from "./refusal.ts";
import type { ServiceScope } from "./scope.ts";
import { type Backend, findBackends, fitTargets, wantedTargets } from "./targets.ts";
import { quoted } from "./value-types.ts";

const DEFAULT_TYPE = "lb11";

export interface LoadBalancerPlan {
  /** It lacks `services` while they depend on `managed`. */
  wanted: WantedLoadBalancer;
  managed: ManagedCertificate | undefined;
  backends: readonly Backend[];
}

export async function planLoadBalancer(
  scope: ServiceScope,
  options: Options,
  balancer?: LoadBalancer,
): Promise<LoadBalancerPlan> {
  const managed = managedCertificate(scope.uid, options);
  const usePrivate = choosePath(scope, options, balancer);
  const type = await chooseType(scope, options, balancer);
  const network = await chooseNetwork(scope, options, balancer);
  const https = options.protocol === "https";
  const named = https && !managed ? options["http-certificates"] : undefined;
  const certificates = named && (await namedCertificates(scope, named));
  const services = wantedServices(scope.service, options, balancer?.services, certificates);

  const certified = balancer?.services.filter(({ http }) => http?.certificates?.length).map((each) => each.listen_port);
  if (https && !managed && !named && services.some(({ listen_port }) => !certified?.includes(listen_port))) {
    throw invalid("http-certificates", "is needed when protocol is https, unless certificate-type is managed.");
  }
  if (services.length > type.max_services || (certificates?.length ?? 0) > type.max_assigned_certificates) {
    const room = `${type.max_services} ports and ${type.max_assigned_certificates} certificates`;
    throw invalid("type", `must name a larger type: ${type.name} holds ${room}.`);
  }
  const backends = await findBackends(scope, options);
  const wanted: WantedLoadBalancer = {
    type: type.name,
    algorithm: options["algorithm-type"],
    network,
    publicInterface: options["disable-public-network"] === undefined ? undefined : !options["disable-public-network"],
    reverseDNS: { ipv4: options["ipv4-rdns"], ipv6: options["ipv6-rdns"] },
    services: https && managed ? undefined : services,
    ...fitTargets(scope, wantedTargets(scope, backends, usePrivate), type, balancer),
  };
  return { wanted, managed, backends };
}

/** Whether targets are private. Undefined leaves it to each Node. */
function choosePath({ networkID }: ServiceScope, options: Options, balancer?: LoadBalancer): boolean | undefined {
  const needy = (["use-private-ip", "disable-public-network", "private-ipv4"] as const).find((name) => options[name]);
  if (needy && networkID === undefined) throw invalid(needy, "needs a private network, and the cluster has none.");
  const closed = options["disable-public-network"] ?? balancer?.public_net.enabled === false;
  if (closed && options["use-private-ip"] === false) {
    throw invalid("use-private-ip", "cannot be false while the public interface is off: see disable-public-network.");
  }
  return closed || options["use-private-ip"];
}

async function chooseType(scope: ServiceScope, options: Options, balancer?: LoadBalancer): Promise<LoadBalancerType> {
  const name = options.type ?? balancer?.load_balancer_type.name ?? DEFAULT_TYPE;
  const isIt = (type: LoadBalancerType): boolean => type.name === name || String(type.id) === name;
  const present = balancer && isIt(balancer.load_balancer_type) ? balancer.load_balancer_type : undefined;
  const types = present
    ? [present]
    : await scope.project.catalogue.loadBalancerTypes(scope.call, (all) => all.some(isIt));
  const offered = types.filter(
    (type) =>
      type === present || !type.deprecation || Date.parse(type.deprecation.unavailable_after) > scope.clock.wallTime(),
  );
  const type = offered.find(isIt);
  if (!type)
    throw invalid("type", `is ${quoted(name)}. Hetzner offers ${offered.map((each) => each.name).join(", ")}.`);
  if (type.deprecation) {
    const message = `Hetzner offers type ${type.name} only until ${type.deprecation.unavailable_after}. Choose another.`;
    scope.warn("LoadBalancerTypeDeprecated", message);
  }
  return type;
}

async function chooseNetwork(
  scope: ServiceScope,
  options: Options,
  balancer?: LoadBalancer,
): Promise<WantedLoadBalancer["network"]> {
  const { networkID: id, project, call } = scope;
  if (id === undefined) return undefined;
  const { "private-ipv4": ip, "private-subnet-ip-range": ipRange } = options;
  const present = balancer && privateIP(balancer, id);
  const joining = !present || (ip !== undefined && ip !== present);
  // A change of address starts with leaving the network, so what Hetzner would refuse must be known beforehand.
  if (joining && (ip ?? ipRange)) {
    await project.networks.load(call, MISS_REFRESH_MS);
    const network = project.networks.get(id);
    const refusal = network && addressProblem(scope, network, options);
    if (refusal) throw refusal;
  }
  return { id, ip, ipRange };
}

function addressProblem({ project }: ServiceScope, network: Network, options: Options): Refusal | undefined {
  const { "private-ipv4": ip, "private-subnet-ip-range": ipRange } = options;
  const ranges = network.subnets.filter(({ type }) => type !== "vswitch").map((subnet) => subnet.ip_range);
  if (ipRange !== undefined && !ranges.includes(ipRange)) {
    return invalid(
      "private-subnet-ip-range",
      `is ${ipRange}. It must be a subnet of the network: ${ranges.join(", ")}.`,
    );
  }
  if (ip === undefined) return undefined;
  const candidates = ipRange === undefined ? ranges : [ipRange];
  const range = candidates.find((each) => ipaddr.parse(ip).match(ipaddr.parseCIDR(each)));
  if (!range) return invalid("private-ipv4", `is ${ip}. It must lie in ${candidates.join(" or ")}.`);
  const gateway = ipaddr.IPv4.networkAddressFromCIDR(network.ip_range)
    .toString()
    .replace(/\d+$/, (last) => `${Number(last) + 1}`);
  const reserved = [ipaddr.IPv4.networkAddressFromCIDR(range), ipaddr.IPv4.broadcastAddressFromCIDR(range)].map(String);
  const members = [...project.servers.all(), ...project.loadBalancers.all()];
  const used = [gateway, ...reserved, ...members.map((member) => privateIP(member, network.id))];
  return used.includes(ip) ? invalid("private-ipv4", `is ${ip}, which is reserved or in use.`) : undefined;
}
