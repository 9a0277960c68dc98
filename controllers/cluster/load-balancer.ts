import { isIP } from "node:net";
import type { LoadBalancerSpec, LoadBalancerStatus } from "../../api/v1beta2/index.ts";
import { privateIP } from "../../hetzner/addresses.ts";
import { completeService, type WantedLoadBalancer, type WantedService } from "../../hetzner/load-balancer-changes.ts";
import { carries, resourceName } from "../../hetzner/ownership.ts";
import type { LoadBalancer } from "../../hetzner/wire.ts";
import { msSince } from "../../lib/clock.ts";
import { ready, stalled, waiting } from "../../runtime/index.ts";
import type { NotReady, Result } from "../shared/conditions/index.ts";
import { BY } from "../shared/framework/index.ts";
import { annotation, clusterKeyOf, STATE } from "../shared/objects/index.ts";
import {
  type Attachment,
  cachedLoadBalancer,
  changeLoadBalancer,
  type ClusterScope,
  createForCluster,
  labelsFor,
} from "../shared/resources/index.ts";
import { apiServices, httpsPortsIn } from "./api-services.ts";
import { reconcileTargets } from "./api-targets.ts";
import { borrow, wantedOfBorrowed } from "./borrowed-load-balancer.ts";

const DEFAULT_API_PORT = 6443;
const SET_UP_DEADLINE_MS = 5 * 60_000;

/** Keeps the API load balancer, and makes its address the endpoint unless the user has set one. */
export async function reconcileLoadBalancer(
  scope: ClusterScope,
  spec: LoadBalancerSpec,
  attachment: Attachment | undefined,
): Promise<Result> {
  const { project, caller, reconciliation } = scope;
  const { caches } = reconciliation.context;
  const listenPort =
    scope.spec.controlPlaneEndpoint?.port ||
    caches.clusterOf(reconciliation.object)?.spec?.clusterNetwork?.apiServerPort ||
    DEFAULT_API_PORT;
  const controlPlanes = caches.infraMachinesBy(BY.controlPlaneOf, clusterKeyOf(reconciliation.object) ?? "");
  await project.loadBalancers.load(caller);
  const known = cachedLoadBalancer(scope) ?? (await rereadRecorded(scope));
  const present = known?.services.find((service) => service.listen_port === listenPort);
  const { services, awaited } = apiServices(spec, listenPort, present, controlPlanes, known?.services);
  if (!known) {
    const obtained = spec.name || spec.id ? await borrow(scope, spec) : await create(scope, spec, attachment, services);
    return obtained.state === "ready"
      ? waiting("LoadBalancerPending", "The load balancer is being set up.", 2000)
      : obtained;
  }
  const balancer = await whenSetUp(scope, known, attachment);
  if (!balancer) return awaitSetUp(scope, known);

  // Targets come first, so that a setting that Hetzner refuses cannot keep a new control plane out.
  const api = { listenPort, networkID: attachment?.network.id, controlPlanes };
  const joined = !attachment || balancer.private_net.length > 0;
  const early = joined ? await reconcileTargets(scope, balancer.id, api) : undefined;
  await configure(scope, spec, project.loadBalancers.get(balancer.id) ?? balancer, attachment, services);
  const unreachable = early ?? (await reconcileTargets(scope, balancer.id, api));

  const result = project.loadBalancers.get(balancer.id) ?? balancer;
  reconciliation.status.controlPlaneLoadBalancer = statusOf(result, api.networkID, listenPort);
  reportUpToDate(scope, unreachable, awaited);
  return publishEndpoint(scope, spec, reconciliation.status.controlPlaneLoadBalancer, listenPort);
}

function reportUpToDate(
  { reconciliation, spec }: ClusterScope,
  unreachable: readonly string[],
  awaited: string | undefined,
): void {
  const httpsPorts = spec.controlPlaneLoadBalancer ? httpsPortsIn(spec.controlPlaneLoadBalancer) : [];
  if (unreachable.length > 0) {
    const message = `The load balancer cannot reach ${unreachable.join(", ")}. Attach it to the cluster's network, or give control planes a public IPv4 address.`;
    reconciliation.conditions.set("LoadBalancerUpToDate", "False", "TargetUnreachable", message);
  } else if (awaited) {
    const message = `The change to the API service waits until every control-plane machine has the annotation ${awaited}: "true".`;
    reconciliation.conditions.set("LoadBalancerUpToDate", "False", "WaitingForControlPlanes", message);
  } else if (httpsPorts.length > 0) {
    const message = `spec.controlPlaneLoadBalancer.extraServices asks for https on port ${httpsPorts.join(", ")}, which needs certificates and is not applied. Use tcp.`;
    reconciliation.conditions.set("LoadBalancerUpToDate", "False", "ProtocolNotSupported", message);
  } else reconciliation.conditions.remove("LoadBalancerUpToDate");
}

/** A list can lag, so the load balancer that holds the endpoint counts as gone only after a direct read. */
async function rereadRecorded(scope: ClusterScope): Promise<LoadBalancer | undefined> {
  const id = Number(annotation(scope.reconciliation.object, STATE.loadBalancer));
  if (Number.isSafeInteger(id)) await scope.project.loadBalancers.read(id, scope.caller);
  return cachedLoadBalancer(scope);
}

function endpointLost({ reconciliation, spec }: ClusterScope): NotReady | undefined {
  const id = annotation(reconciliation.object, STATE.loadBalancer);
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
  const { project, reconciliation } = scope;
  const lost = endpointLost(scope);
  const replaces = reconciliation.status.controlPlaneLoadBalancer?.id;
  reconciliation.status.controlPlaneLoadBalancer = undefined;
  if (lost) return lost;
  const network = attachment?.range ? undefined : attachment?.network.id;
  const request = {
    name: resourceName(scope.identity, "api"),
    labels: labelsFor(scope, "api-load-balancer"),
    load_balancer_type: spec.type,
    location: spec.region,
    algorithm: { type: spec.algorithm },
    services: services.map((service) => completeService(service)),
    network,
    public_interface: spec.addressType !== "Private" || network === undefined,
  };
  const { id } = await createForCluster(scope, project.loadBalancers, request);
  if (replaces)
    reconciliation.context.events.warning(
      reconciliation.object,
      "LoadBalancerReplaced",
      `Load balancer ${replaces} had gone, and ${id} replaces it. Point ${scope.spec.controlPlaneEndpoint?.host} at its address.`,
    );
  return ready();
}

/** A new load balancer has no address until its creation has finished. Undefined until then. */
async function whenSetUp(
  { project, caller, reconciliation }: ClusterScope,
  cached: LoadBalancer,
  attachment: Attachment | undefined,
): Promise<LoadBalancer | undefined> {
  const ageMs = msSince(reconciliation.context.clock, cached.created);
  const attaching = attachment && !attachment.range && ageMs < 30_000;
  const setUp = ({ public_net: net, private_net: attachments }: LoadBalancer): boolean =>
    (!net.enabled || net.ipv4.ip !== null) && (attachments.length > 0 || !attaching);
  if (setUp(cached)) return cached;
  // Our own create wakes this reconciler at once, which is too early for a look.
  if (ageMs >= 0 && ageMs < 1500) return undefined;
  const fresh = await project.loadBalancers.read(cached.id, caller);
  return fresh && setUp(fresh) ? fresh : undefined;
}

/** One of ours that never got an address has served nobody, and is made again. */
async function awaitSetUp(scope: ClusterScope, balancer: LoadBalancer): Promise<NotReady> {
  const { project, caller, reconciliation } = scope;
  const ageMs = msSince(reconciliation.context.clock, balancer.created);
  const unused =
    balancer.targets.length === 0 && annotation(reconciliation.object, STATE.loadBalancer) !== String(balancer.id);
  if (ageMs > SET_UP_DEADLINE_MS && unused && carries(balancer, labelsFor(scope, "api-load-balancer")))
    await project.loadBalancers.delete(balancer.id, caller);
  const retryMs = Math.min(60_000, Math.max(2000, ageMs / 3));
  return waiting("LoadBalancerPending", "The load balancer is being set up.", retryMs);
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
  const network = attachment && balancer.private_net.length === 0 ? joining(scope, spec, attachment) : undefined;
  const own = carries(balancer, labelsFor(scope, "api-load-balancer"));
  const settings = own && {
    type: spec.type,
    algorithm: spec.algorithm,
    publicInterface: spec.addressType !== "Private",
  };
  const wanted = scope.context.hooks.narrow(scope.hetznerCluster, balancer, { services, network, ...settings });
  await changeLoadBalancer(scope, balancer, own ? wanted : await wantedOfBorrowed(scope, spec, balancer, wanted));
  if (own && spec.name && spec.name !== balancer.name)
    await project.loadBalancers.update(balancer.id, { name: spec.name }, caller);
}

/** A private endpoint is an address in the network, so a load balancer that joins again asks for the same one. */
function joining(scope: ClusterScope, spec: LoadBalancerSpec, attachment: Attachment): WantedLoadBalancer["network"] {
  const published = spec.addressType === "Private" && annotation(scope.reconciliation.object, STATE.loadBalancer);
  const ip = published ? scope.spec.controlPlaneEndpoint?.host : undefined;
  return { id: attachment.network.id, ...(ip && isIP(ip) ? { ip } : { ipRange: attachment.range }) };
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
    annotation(scope.reconciliation.object, STATE.loadBalancer) === String(status.id) || isItsAddress
      ? undefined
      : endpointLost(scope);
  if (lost) return lost;
  await scope.reconciliation.store({
    spec: { controlPlaneEndpoint: { host, port } },
    annotations: isItsAddress ? { [STATE.loadBalancer]: String(status.id) } : {},
  });
  return ready();
}
