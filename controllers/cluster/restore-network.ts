/** What a deleted cluster takes out of a network that outlives it. This needs no workload API. */
import { deleteRoute, describeRoute } from "../../cloud-controller/route/ownership.ts";
import { hasCode } from "../../hetzner/errors.ts";
import { msSince } from "../../lib/clock.ts";
import { ready, waiting } from "../../runtime/index.ts";
import { type Result, worstOf } from "../shared/conditions/index.ts";
import {
  type Additions,
  additionsOf,
  type ClusterScope,
  findNetwork,
  IN_USE_RETRY_MS,
  keep,
  podRoutesOf,
  recordAdditions,
  RELEASE_RETRY_MS,
  whenUnused,
} from "../shared/resources/index.ts";
import { inferPodRoutes } from "./pod-routes.ts";

/** Removes the Pod routes that were made, whatever the spec says now. One that fails does not hold up the others. */
export async function removeRoutes(scope: ClusterScope): Promise<Result> {
  const { project, caller, reconciliation } = scope;
  const record = podRoutesOf(reconciliation.object) ?? (await unrecordedRoutes(scope));
  if (!record?.routes.length) return ready();
  // A network of the cluster's own has left the inventory by now, with its routes.
  const isListed = await project.networks.resolve({ id: record.network }, caller);
  const network = isListed && (await project.networks.read(record.network, caller));
  const own = new Set(record.routes.map(describeRoute));
  const outcomes: Result[] = [];
  for (const route of network?.routes.filter((each) => own.has(describeRoute(each))) ?? []) {
    const outcome = await reconciliation.attempt(() =>
      deleteRoute(project, record.network, route, caller).then(() => ready()),
    );
    const message = `The route ${describeRoute(route)} is still in network ${record.network}.`;
    outcomes.push(outcome.state === "ready" ? outcome : { ...outcome, message: `${message} ${outcome.message}` });
  }
  return worstOf(outcomes);
}

/** For a cluster that was deleted before this version had reconciled it. */
async function unrecordedRoutes(scope: ClusterScope): Promise<Additions["podRoutes"]> {
  const found = scope.spec.cloudController?.route?.enabled ? await findNetwork(scope) : undefined;
  const id = found?.state === "ready" ? found.status?.id : undefined;
  const network = id === undefined ? undefined : await scope.project.networks.read(id, scope.caller);
  return network && { network: network.id, routes: await inferPodRoutes(scope, network) };
}

/** Removes the subnet that we added to the user's network. One that others have come to use stays. */
export async function removeSubnet(scope: ClusterScope): Promise<Result> {
  const { project, caller, reconciliation } = scope;
  const added = additionsOf(reconciliation.object).subnet;
  const network = added && (await project.networks.read(added.network, caller));
  if (!added || !network?.subnets.some((subnet) => subnet.ip_range === added.range)) return ready();
  try {
    await project.networks.act(network.id, "delete_subnet", { ip_range: added.range }, caller);
  } catch (error) {
    if (!hasCode(error, "resource_in_use", "service_error", "invalid_input")) throw error;
    const going = await whenUnused(scope, `subnet ${added.range}`, network.servers);
    if (
      going.state === "waiting" ||
      msSince(reconciliation.context.clock, reconciliation.object.metadata.deletionTimestamp) < IN_USE_RETRY_MS
    ) {
      return waiting("Deleting", `Waiting for Hetzner to release the subnet ${added.range}.`, 3 * RELEASE_RETRY_MS);
    }
    keep(scope, project.networks, network, `it is yours, and its subnet ${added.range} is still in use`);
  }
  await recordAdditions(scope, { subnet: undefined });
  return ready();
}
