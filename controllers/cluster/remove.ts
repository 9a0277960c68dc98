import { CLUSTER_NAME_LABEL } from "../../api/names.ts";
import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { type Collection, SETTLE_MS } from "../../hetzner/collection.ts";
import { clusterLabels, LABEL } from "../../hetzner/ownership.ts";
import type { Project } from "../../hetzner/project.ts";
import type { LoadBalancer, Resource, Volume } from "../../hetzner/wire.ts";
import { ready, stalled, waiting } from "../../runtime/index.ts";
import { unknownServers } from "../orphans/conflict.ts";
import { BY } from "../shared/caches.ts";
import { isCopy } from "../shared/claim.ts";
import { infraMachines, MACHINE_KINDS } from "../shared/kinds.ts";
import type { Pass } from "../shared/pass.ts";
import type { Result, Setback } from "../shared/reasons.ts";
import { annotation, clusterKeyOf, clusterNameOf, isDeleting, STATE } from "../shared/state.ts";
import { handBack } from "../workload/service/release.ts";
import { returnLoadBalancer } from "./borrowed-load-balancer.ts";
import { openCluster } from "./open.ts";
import { removeRoutes } from "./pod-routes.ts";
import type { ClusterScope } from "./scope.ts";
import {
  deleteFirewall,
  deleteNetwork,
  deleteUnlessProtected,
  describe,
  isKept,
  keep,
  removeSubnet,
  whenUnused,
} from "./teardown.ts";

type Kind = Pick<Collection<Resource>, "load" | "owned" | "unsettledUntilMs">;

/** Removes everything that the cluster owns, and is ready once a fresh read shows nothing but what is kept on purpose. */
export async function removeCluster(
  pass: Pass<HetznerCluster>,
  hasDeparted: (server: Resource) => boolean,
): Promise<Result> {
  if (isCopy(pass.object)) return ready();
  const opened = await pass.attempt(() => openCluster(pass));
  if (opened.state !== "ready" && opened.reason === "ClusterIDInUse") return ready();
  const machines = await machinesLeft(pass);
  if (machines) return opened.state === "stalled" ? opened : machines;
  if (opened.state !== "ready") return opened;
  const scope = opened.status;
  const labels = clusterLabels(scope.identity);
  const kinds = kindsOf(scope.project);

  const known = (await unknownServers(scope, hasDeparted)) ?? (await removeCached(scope));
  if (known.state !== "ready") return known;
  // Even a create that succeeded just before a restart may not be listed yet.
  const restartedMs = annotation(pass.object, STATE.created) ? scope.project.openedAtMs + SETTLE_MS : 0;
  const unsettledMs =
    Math.max(restartedMs, ...kinds.map((kind) => kind.unsettledUntilMs(labels))) - pass.context.clock.now();
  if (unsettledMs > 0) return waiting("Deleting", "Waiting to see whether a recent create turns up.", unsettledMs);

  const marked = (kind: Kind): number[] => kind.owned({ [LABEL.clusterID]: scope.identity.id }).map(({ id }) => id);
  const ids = (): string => `${kinds.map(marked).join(";")};${borrowed(scope).length}`;
  const before = ids();
  for (const kind of kinds) await kind.load(scope.caller, 0);
  if (ids() !== before) return waiting("Deleting", "Removing what a fresh list has turned up.", 1);
  const rest = await removeCached(scope);
  // Only now is whatever still uses the subnet known to be someone else's.
  return rest.state === "ready" ? removeSubnet(scope) : rest;
}

function kindsOf(project: Project): Kind[] {
  const { servers, loadBalancers, certificates, firewalls, placementGroups, primaryIPs, volumes, networks } = project;
  return [servers, loadBalancers, certificates, firewalls, placementGroups, primaryIPs, volumes, networks];
}

function borrowed({ project, identity }: ClusterScope): LoadBalancer[] {
  const marks = [LABEL.usedBy, LABEL.borrowedBy];
  return project.loadBalancers.all().filter(({ labels }) => marks.some((mark) => labels[mark] === identity.id));
}

/** Deleting a namespace or a whole manifest ignores Cluster API's order, so the cluster waits for its machines itself. */
async function machinesLeft({ context, object, signal }: Pass<HetznerCluster>): Promise<Setback | undefined> {
  let names = context.caches
    .infraMachinesBy(BY.cluster, clusterKeyOf(object) ?? "")
    .map(({ metadata }) => metadata.name);
  // The cache can lag, so its "none" is checked.
  for (const kind of MACHINE_KINDS) {
    if (names.length > 0) break;
    const selection = {
      namespace: object.metadata.namespace,
      labelSelector: `${CLUSTER_NAME_LABEL}=${clusterNameOf(object)}`,
      metadataOnly: true,
      signal,
    };
    names = (await context.kube.list(infraMachines(kind), selection)).map(({ metadata }) => metadata.name);
  }
  if (names.length === 0) return undefined;
  const which = names.length > 3 ? "the cluster's machines" : names.toSorted().join(", ");
  return waiting("WaitingForMachines", `Waiting for ${which} to be deleted.`, 30_000);
}

/** One round over what the inventory holds, users first. What blocks one resource does not hold up the others. */
async function removeCached(scope: ClusterScope): Promise<Result> {
  const { project, pass } = scope;
  const labels = clusterLabels(scope.identity);
  const setbacks: Setback[] = [];
  const each = async <T>(items: readonly T[], remove: (item: T) => Promise<Result>): Promise<void> => {
    for (const item of items) {
      const outcome = await pass.attempt(() => remove(item));
      if (outcome.state !== "ready") setbacks.push(outcome);
    }
  };
  await each(project.servers.owned(labels), (server) => removeStray(scope, server));
  await each(project.loadBalancers.owned(labels), async (balancer) =>
    isKept(scope, balancer) && !balancer.protection?.delete
      ? keep(scope, project.loadBalancers, balancer, "spec.controlPlaneLoadBalancer.name names it")
      : deleteUnlessProtected(scope, project.loadBalancers, balancer),
  );
  await each(borrowed(scope), async (balancer) => {
    if (balancer.labels[LABEL.usedBy]) return returnLoadBalancer(scope, balancer);
    await handBack(project, balancer, scope.caller);
    return ready();
  });
  await each(project.certificates.owned(labels), async (certificate) => {
    const holder = (await project.certificates.read(certificate.id, scope.caller))?.used_by.find(({ id }) =>
      project.loadBalancers.get(id),
    );
    return holder
      ? keep(scope, project.certificates, certificate, `load balancer ${holder.id} uses it`)
      : deleteUnlessProtected(scope, project.certificates, certificate);
  });
  await each(project.firewalls.owned(labels), (firewall) => deleteFirewall(scope, firewall));
  await each(project.placementGroups.owned(labels), async (group) => {
    const members = (await project.placementGroups.read(group.id, scope.caller))?.servers ?? [];
    return deleteWhenUnused(scope, project.placementGroups, group, members);
  });
  await each(project.primaryIPs.owned(labels), async (ip) => {
    const holder = (await project.primaryIPs.read(ip.id, scope.caller))?.assignee_id;
    return deleteWhenUnused(scope, project.primaryIPs, ip, holder ? [holder] : []);
  });
  await each(project.volumes.owned({ [LABEL.clusterID]: scope.identity.id }), (volume) => removeVolume(scope, volume));
  await each(project.networks.owned(labels), (network) => deleteNetwork(scope, network));
  if (setbacks.length === 0) await each([scope], removeRoutes);
  for (const setback of setbacks) pass.requeueAfter(setback.retryAfterMs);
  return setbacks.find((setback) => setback.state === "stalled") ?? setbacks[0] ?? ready();
}

/** A server whose machine has gone without it goes with its Cluster, which is the user's word that all of it should. */
async function removeStray(scope: ClusterScope, { id }: Resource): Promise<Result> {
  const { project, caller, pass } = scope;
  await project.servers.read(id, caller);
  const server = project.servers.owned(clusterLabels(scope.identity)).find((each) => each.id === id);
  if (!server) return ready();
  const what = describe(project.servers, server);
  const cluster = pass.context.caches.clusterOf(pass.object);
  if (cluster && !isDeleting(cluster))
    return stalled(
      "ServersRemain",
      `The ${what} carries the cluster's ID and has no machine. Delete the Cluster, or the server.`,
      60_000,
    );
  if (server.protection?.delete)
    return stalled(
      "Protected",
      `The ${what} is protected from deletion. Lift the protection in Hetzner to go on.`,
      60_000,
    );
  if (server.status !== "deleting") await project.servers.delete(id, caller);
  return waiting("Deleting", `Deleting the ${what}, which has no machine.`, 3000);
}

async function removeVolume(scope: ClusterScope, volume: Volume): Promise<Result> {
  const { volumes } = scope.project;
  if (scope.spec.volumeDeletionPolicy !== "Delete")
    return keep(scope, volumes, volume, "spec.volumeDeletionPolicy is not Delete");
  const holder = (await volumes.read(volume.id, scope.caller))?.server;
  return deleteWhenUnused(scope, volumes, volume, holder ? [holder] : []);
}

async function deleteWhenUnused(
  scope: ClusterScope,
  kind: Parameters<typeof deleteUnlessProtected>[1],
  resource: Resource,
  serverIDs: readonly number[],
): Promise<Result> {
  const unused = await whenUnused(scope, describe(kind, resource), serverIDs);
  return unused.state === "ready" ? deleteUnlessProtected(scope, kind, resource) : unused;
}
