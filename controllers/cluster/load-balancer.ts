import { isIP } from "node:net";
import type { LoadBalancerSpec, LoadBalancerStatus } from "../../api/v1beta2/index.ts";
import { privateIP } from "../../hetzner/addresses.ts";
import { completeService, type WantedLoadBalancer, type WantedService } from "../../hetzner/load-balancer-changes.ts";
import { carries, LABEL, resourceName } from "../../hetzner/ownership.ts";
import type { LoadBalancer } from "../../hetzner/wire.ts";
import { ready, stalled, waiting } from "../../runtime/index.ts";
import { BY } from "../shared/caches.ts";
import { describeReference } from "../shared/failures.ts";
import type { Result, Setback } from "../shared/reasons.ts";
import { annotation, clusterKeyOf, STATE } from "../shared/state.ts";
import { apiServices } from "./api-services.ts";
import { reconcileTargets } from "./api-targets.ts";
import { type Attachment, cachedLoadBalancer, labelsFor } from "./lookup.ts";
import {
  additionsOf,
  announceCreate,
  changeLoadBalancer,
  type ClusterScope,
  extraLabels,
  recordAdditions,
} from "./scope.ts";

const DEFAULT_API_PORT = 6443;
const DEFAULTS = { type: "lb11", algorithm: "round_robin" };

/** Keeps the API load balancer, and makes its address the endpoint unless the user has set one. */
export async function reconcileLoadBalancer(
  scope: ClusterScope,
  spec: LoadBalancerSpec,
  attachment: Attachment | undefined,
): Promise<Result> {
  const { project, caller, pass } = scope;
  const { caches } = pass.context;
  const listenPort =
    scope.spec.controlPlaneEndpoint?.port ||
    caches.clusterOf(pass.object)?.spec?.clusterNetwork?.apiServerPort ||
    DEFAULT_API_PORT;
  const controlPlanes = caches.infraMachinesBy(BY.controlPlaneOf, clusterKeyOf(pass.object) ?? "");
  await project.loadBalancers.load(caller);
  const known = cachedLoadBalancer(scope) ?? (await rereadRecorded(scope));
  const present = known?.services.find((service) => service.listen_port === listenPort);
  const { services, awaited } = apiServices(spec, listenPort, present, controlPlanes);
  if (!known) {
    const obtained = spec.name || spec.id ? await borrow(scope, spec) : await create(scope, spec, attachment, services);
    return obtained.state === "ready"
      ? waiting("LoadBalancerPending", "The load balancer is being set up.", 2000)
      : obtained;
  }
  const balancer = await whenSetUp(scope, known, attachment);
  if (!balancer)
    return waiting("LoadBalancerPending", "The load balancer is being set up.", pendingRetryMs(scope, known));

  // Targets come first, so that a setting that Hetzner refuses cannot keep a new control plane out.
  const api = { listenPort, networkID: attachment?.network.id, controlPlanes };
  const joined = !attachment || balancer.private_net.length > 0;
  if (joined) await reconcileTargets(scope, balancer.id, api);
  await configure(scope, spec, project.loadBalancers.get(balancer.id) ?? balancer, attachment, services);
  if (!joined) await reconcileTargets(scope, balancer.id, api);

  const result = project.loadBalancers.get(balancer.id) ?? balancer;
  pass.status.controlPlaneLoadBalancer = statusOf(result, api.networkID, listenPort);
  if (awaited)
    pass.setCondition(
      "LoadBalancerUpToDate",
      "False",
      "WaitingForControlPlanes",
      `The change to the API service waits until every control-plane machine has the annotation ${awaited}: "true".`,
    );
  else pass.removeCondition("LoadBalancerUpToDate");
  return publishEndpoint(scope, spec, pass.status.controlPlaneLoadBalancer, listenPort);
}

/** A list can lag, so the load balancer that holds the endpoint counts as gone only after a direct read. */
async function rereadRecorded(scope: ClusterScope): Promise<LoadBalancer | undefined> {
  const id = Number(annotation(scope.pass.object, STATE.loadBalancer));
  if (Number.isSafeInteger(id)) await scope.project.loadBalancers.read(id, scope.caller);
  return cachedLoadBalancer(scope);
}

function endpointLost({ pass, spec }: ClusterScope): Setback | undefined {
  const id = annotation(pass.object, STATE.loadBalancer);
  const host = spec.controlPlaneEndpoint?.host ?? "";
  if (!id || !isIP(host)) return undefined;
  return stalled(
    "EndpointLost",
    `Load balancer ${id} has gone, and with it the endpoint ${host}. A new one would have another address, so none is created. If you can create one with this address, name it in spec.controlPlaneLoadBalancer.name; otherwise move the workloads to a new cluster.`,
  );
}

async function create(
  scope: ClusterScope,
  spec: LoadBalancerSpec,
  attachment: Attachment | undefined,
  services: WantedService[],
): Promise<Result> {
  const { project, caller, pass } = scope;
  const lost = endpointLost(scope);
  const replaces = pass.status.controlPlaneLoadBalancer?.id;
  pass.status.controlPlaneLoadBalancer = undefined;
  if (lost) return lost;
  await announceCreate(scope);
  const network = attachment?.range ? undefined : attachment?.network.id;
  const request = {
    name: resourceName(scope.identity, "api"),
    labels: { ...extraLabels(scope), ...labelsFor(scope, "api-load-balancer") },
    load_balancer_type: spec.type,
    location: spec.region,
    algorithm: { type: spec.algorithm },
    services: services.map((service) => completeService(service)),
    network,
    public_interface: spec.addressType !== "Private" || network === undefined,
  };
  const { id } = await project.loadBalancers.create(request, caller);
  if (replaces)
    pass.context.events.warning(
      pass.object,
      "LoadBalancerReplaced",
      `Load balancer ${replaces} had gone, and ${id} replaces it. Point ${scope.spec.controlPlaneEndpoint?.host} at its address.`,
    );
  return ready();
}

/** Marks the user's load balancer as used by this cluster, so that no second cluster takes it. */
async function borrow(scope: ClusterScope, spec: LoadBalancerSpec): Promise<Result> {
  const { project, caller, identity } = scope;
  const ref = { id: spec.id, name: spec.name };
  const balancer = await project.loadBalancers.resolve(ref, caller);
  if (!balancer)
    return stalled(
      "LoadBalancerNotFound",
      `The project has no load balancer ${describeReference(ref)}. Create it, or correct spec.controlPlaneLoadBalancer.`,
      scope.missingRetryMs,
    );
  const inUse = (labels: LoadBalancer["labels"]): boolean =>
    Object.keys(labels).some(
      (key) => key === LABEL.clusterID || key === LABEL.usedBy || key.startsWith("caph-cluster-"),
    );
  if (!inUse(balancer.labels)) {
    await announceCreate(scope);
    await project.loadBalancers.update(
      balancer.id,
      { relabel: (labels) => (inUse(labels) ? labels : { ...labels, [LABEL.usedBy]: identity.id }) },
      caller,
    );
  }
  if (cachedLoadBalancer(scope)) return ready();
  return stalled(
    "LoadBalancerInUse",
    `Load balancer ${balancer.id} serves another cluster. Name another in spec.controlPlaneLoadBalancer.`,
    scope.missingRetryMs,
  );
}

/** A new load balancer has no address until its creation has finished. Undefined until then. */
async function whenSetUp(
  { project, caller, pass }: ClusterScope,
  cached: LoadBalancer,
  attachment: Attachment | undefined,
): Promise<LoadBalancer | undefined> {
  const ageMs = pass.context.clock.now() - Date.parse(cached.created);
  const attaching = attachment && !attachment.range && ageMs < 30_000;
  const setUp = ({ public_net: net, private_net: attachments }: LoadBalancer): boolean =>
    attachments.length > 0 ? !net.enabled || net.ipv4.ip !== null : net.ipv4.ip !== null && !attaching;
  if (setUp(cached)) return cached;
  // Our own create wakes this reconciler at once, which is too early for a look.
  if (ageMs >= 0 && ageMs < 1500) return undefined;
  const fresh = await project.loadBalancers.read(cached.id, caller);
  return fresh && setUp(fresh) ? fresh : undefined;
}

function pendingRetryMs({ pass }: ClusterScope, balancer: LoadBalancer): number {
  return Math.min(60_000, Math.max(2000, (pass.context.clock.now() - Date.parse(balancer.created)) / 3));
}

async function configure(
  scope: ClusterScope,
  spec: LoadBalancerSpec,
  balancer: LoadBalancer,
  attachment: Attachment | undefined,
  services: WantedService[],
): Promise<void> {
  const { project, caller } = scope;
  // An attachment that someone else made stays.
  const network =
    attachment && balancer.private_net.length === 0
      ? { id: attachment.network.id, ipRange: attachment.range }
      : undefined;
  const own = carries(balancer, labelsFor(scope, "api-load-balancer"));
  const wanted: WantedLoadBalancer = own
    ? { services, network, type: spec.type, algorithm: spec.algorithm, publicInterface: spec.addressType !== "Private" }
    : await wantedOfBorrowed(scope, spec, balancer, { services, network });
  await changeLoadBalancer(scope, balancer, wanted);
  if (own && spec.name && spec.name !== balancer.name)
    await project.loadBalancers.update(balancer.id, { name: spec.name }, caller);
}

/** On the user's load balancer, other services stay, and so do a type and an algorithm that the spec merely defaults. */
async function wantedOfBorrowed(
  scope: ClusterScope,
  spec: LoadBalancerSpec,
  balancer: LoadBalancer,
  wanted: WantedLoadBalancer,
): Promise<WantedLoadBalancer> {
  const recorded = additionsOf(scope.pass.object).loadBalancer;
  const earlier = recorded?.id === balancer.id ? recorded : undefined;
  const has = (port: number): boolean => balancer.services.some((service) => service.listen_port === port);
  const adding = (wanted.services ?? []).map((service) => service.listen_port).filter((port) => !has(port));
  const ports = [...(earlier?.ports.filter(has) ?? []), ...adding];
  await recordAdditions(scope, {
    loadBalancer: { id: balancer.id, ports, network: wanted.network?.id ?? earlier?.network },
  });
  return {
    ...wanted,
    keepService: (service) => !ports.includes(service.listen_port),
    type: spec.type === DEFAULTS.type ? undefined : spec.type,
    algorithm: spec.algorithm === DEFAULTS.algorithm ? undefined : spec.algorithm,
  };
}

function statusOf(balancer: LoadBalancer, networkID: number | undefined, listenPort: number): LoadBalancerStatus {
  const { enabled, ipv4, ipv6 } = balancer.public_net;
  const targets = balancer.targets.filter(({ type }) => type === "server" || type === "ip");
  return {
    id: balancer.id,
    ipv4: (enabled && ipv4.ip) || undefined,
    ipv6: (enabled && ipv6.ip) || undefined,
    internalIP: privateIP(balancer, networkID),
    protected: balancer.protection?.delete,
    proxyProtocolEnabled: balancer.services.find((service) => service.listen_port === listenPort)?.proxyprotocol,
    targets: targets
      .map(({ type, server, ip }) => ({ type, serverID: server?.id, ip: ip?.ip }))
      .toSorted((a, b) => (a.serverID ?? 0) - (b.serverID ?? 0)),
  };
}

async function publishEndpoint(
  scope: ClusterScope,
  { addressType = "IPv4" }: LoadBalancerSpec,
  status: LoadBalancerStatus,
  port: number,
): Promise<Result> {
  const addresses = { IPv4: status.ipv4, IPv6: status.ipv6, Private: status.internalIP };
  const host = scope.spec.controlPlaneEndpoint?.host || addresses[addressType];
  if (!host)
    return stalled(
      "LoadBalancerPending",
      `Load balancer ${status.id} has no ${addressType} address. Give it one.`,
      scope.missingRetryMs,
    );
  const isItsAddress = Object.values(addresses).includes(host);
  const lost =
    annotation(scope.pass.object, STATE.loadBalancer) === String(status.id) || isItsAddress
      ? undefined
      : endpointLost(scope);
  if (lost) return lost;
  await scope.pass.store({
    spec: { controlPlaneEndpoint: { host, port } },
    annotations: isItsAddress ? { [STATE.loadBalancer]: String(status.id) } : {},
  });
  return ready();
}
