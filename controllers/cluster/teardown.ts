import type { Collection } from "../../hetzner/collection.ts";
import { hasCode } from "../../hetzner/errors.ts";
import { clusterLabels, LABEL } from "../../hetzner/ownership.ts";
import type { Firewall, LoadBalancer, Network, Resource } from "../../hetzner/wire.ts";
import { ready, stalled, waiting } from "../../runtime/index.ts";
import type { Result } from "../shared/reasons.ts";
import { additionsOf, changeLoadBalancer, type ClusterScope, recordAdditions } from "./scope.ts";

const RELEASE_RETRY_MS = 4000;
const IN_USE_RETRY_MS = 60_000;
const NAMED_AT_MOST = 5;

type Kind = Pick<Collection<Resource>, "noun" | "delete" | "read">;

export function describe(kind: Pick<Kind, "noun">, resource: Resource): string {
  return `${kind.noun} ${resource.name} (${resource.id})`;
}

export function keep({ pass }: ClusterScope, kind: Kind, resource: Resource, why: string): Result {
  pass.context.events.warning(pass.object, "ResourceKept", `The ${describe(kind, resource)} is kept: ${why}.`);
  return ready();
}

/** Deletes a resource of ours, unless the user protects it. */
export async function deleteUnlessProtected(scope: ClusterScope, kind: Kind, resource: Resource): Promise<Result> {
  if (resource.protection?.delete) return keep(scope, kind, resource, "it is protected from deletion");
  try {
    await kind.delete(resource.id, scope.caller);
    return ready();
  } catch (error) {
    if (!hasCode(error, "protected", "resource_in_use", "must_be_unassigned")) throw error;
    await kind.read(resource.id, scope.caller);
    // Without a delay of its own the wait backs off, for however long Hetzner takes to let go.
    scope.pass.failure ??= error;
    return waiting("Deleting", `Waiting for Hetzner to release the ${describe(kind, resource)}.`);
  }
}

/** Names those of the servers that still exist. A deleted one stays on other resources' lists for a moment. */
async function liveServers({ project, caller }: ClusterScope, ids: readonly number[]): Promise<string[]> {
  const names: string[] = [];
  for (const id of ids.slice(0, NAMED_AT_MOST)) {
    const server = await project.servers.read(id, caller);
    if (server && server.status !== "deleting") names.push(describe(project.servers, server));
  }
  return names.length > 0 && ids.length > NAMED_AT_MOST ? [...names, `${ids.length - NAMED_AT_MOST} more`] : names;
}

/** Ready once nothing uses the resource. `others` are users besides servers. */
export async function whenUnused(
  scope: ClusterScope,
  what: string,
  serverIDs: readonly number[],
  others: readonly string[] = [],
): Promise<Result> {
  const users = [...(await liveServers(scope, serverIDs)), ...others];
  if (users.length > 0) {
    const reason = what.startsWith("network") ? "NetworkInUse" : "ResourceInUse";
    return stalled(
      reason,
      `The ${what} is kept while it is used by ${users.join(", ")}. Take them off it.`,
      IN_USE_RETRY_MS,
    );
  }
  return serverIDs.length > 0
    ? waiting("Deleting", `Waiting for Hetzner to release the ${what}.`, RELEASE_RETRY_MS)
    : ready();
}

export async function deleteFirewall(scope: ClusterScope, { id }: Firewall): Promise<Result> {
  const { firewalls } = scope.project;
  const firewall = await firewalls.read(id, scope.caller);
  if (!firewall) return ready();
  const servers = firewall.applied_to.flatMap(({ server }) => server?.id ?? []);
  const selectors = firewall.applied_to.flatMap(({ label_selector: by }) =>
    by ? `the selector ${JSON.stringify(by.selector)}` : [],
  );
  const unused = await whenUnused(scope, describe(firewalls, firewall), servers, selectors);
  return unused.state === "ready" ? deleteUnlessProtected(scope, firewalls, firewall) : unused;
}

/** Hetzner would delete a network with members and detach them all, so they are looked for first. */
export async function deleteNetwork(scope: ClusterScope, { id }: Network): Promise<Result> {
  const { project, caller } = scope;
  const network = await project.networks.read(id, caller);
  if (!network) return ready();
  if (network.protection?.delete) return keep(scope, project.networks, network, "it is protected from deletion");
  const foreign: string[] = [];
  for (const balancerID of network.load_balancers ?? []) {
    const balancer = await project.loadBalancers.read(balancerID, caller);
    if (!balancer) continue;
    const isOurs = project.loadBalancers.owned(clusterLabels(scope.identity)).includes(balancer);
    if (!isOurs) foreign.push(describe(project.loadBalancers, balancer));
    else if (!isKept(scope, balancer))
      return waiting(
        "Deleting",
        `Waiting for the ${describe(project.loadBalancers, balancer)} to go.`,
        RELEASE_RETRY_MS,
      );
    else if (!balancer.public_net.enabled)
      return keep(scope, project.networks, network, `the kept load balancer ${balancer.id} has no other address`);
    else await changeLoadBalancer(scope, balancer, { network: null });
  }
  const unused = await whenUnused(scope, describe(project.networks, network), network.servers, foreign);
  return unused.state === "ready" ? deleteUnlessProtected(scope, project.networks, network) : unused;
}

/** As in CAPH, a load balancer that the spec names is the user's from then on. */
export function isKept({ spec }: ClusterScope, balancer: LoadBalancer): boolean {
  const named = balancer.labels[LABEL.role] === "api-load-balancer" && Boolean(spec.controlPlaneLoadBalancer?.name);
  return named || balancer.protection?.delete === true;
}

/** Removes the subnet that we added to the user's network. One that others have come to use stays. */
export async function removeSubnet(scope: ClusterScope): Promise<Result> {
  const { project, caller, pass } = scope;
  const added = additionsOf(pass.object).subnet;
  const network = added && (await project.networks.read(added.network, caller));
  if (!added || !network?.subnets.some((subnet) => subnet.ip_range === added.range)) return ready();
  try {
    await project.networks.act(network.id, "delete_subnet", { ip_range: added.range }, caller);
  } catch (error) {
    if (!hasCode(error, "resource_in_use", "service_error", "invalid_input")) throw error;
    const going = await whenUnused(scope, `subnet ${added.range}`, network.servers);
    if (
      going.state === "waiting" ||
      pass.context.clock.now() - Date.parse(pass.object.metadata.deletionTimestamp ?? "") < IN_USE_RETRY_MS
    ) {
      return waiting("Deleting", `Waiting for Hetzner to release the subnet ${added.range}.`, 3 * RELEASE_RETRY_MS);
    }
    keep(scope, project.networks, network, `it is yours, and its subnet ${added.range} is still in use`);
  }
  await recordAdditions(scope, { subnet: undefined });
  return ready();
}
