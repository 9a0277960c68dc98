import { ignoredClusterFields } from "../../api/ignored-fields.ts";
import { BLOCK_MOVE_ANNOTATION } from "../../api/names.ts";
import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { ready, waiting } from "../../runtime/index.ts";
import { reportStrays } from "../orphans/conflict.ts";
import { reportIgnoredFields } from "../shared/ignored-fields.ts";
import type { Pass } from "../shared/pass.ts";
import type { Result, Setback } from "../shared/reasons.ts";
import { annotation, STATE } from "../shared/state.ts";
import { reconcileFirewalls } from "./firewalls.ts";
import { reconcileLoadBalancer } from "./load-balancer.ts";
import type { Attachment } from "./lookup.ts";
import { reconcileNetwork } from "./network.ts";
import { openCluster } from "./open.ts";
import { reconcilePlacementGroups } from "./placement-groups.ts";
import type { ClusterScope } from "./scope.ts";

export async function applyCluster(pass: Pass<HetznerCluster>): Promise<Result> {
  const { context, object } = pass;
  const cluster = context.caches.clusterOf(object);
  if (cluster?.spec?.infrastructureRef?.name !== object.metadata.name) {
    return waiting("WaitingForCluster", "No Cluster owns this object. Name it in a Cluster's spec.infrastructureRef.");
  }
  reportIgnoredFields(pass, ignoredClusterFields(object.spec));
  const regions = [...new Set(object.spec.controlPlaneRegions)].toSorted();
  pass.status.failureDomains = regions.length > 0 ? regions.map((name) => ({ name, controlPlane: true })) : undefined;
  const opened = await openCluster(pass);
  if (opened.state !== "ready") return opened;
  const scope = opened.status;
  // A stale copy would put its old rules on servers that are not its own.
  const mayBeCopy = reportStrays(scope);

  const network = await pass.step("NetworkReady", () => reconcileNetwork(scope));
  const outcomes = [
    network,
    await pass.step("ControlPlaneEndpointReady", async () =>
      network.state === "ready" ? reconcileEndpoint(scope, network.status) : network,
    ),
    mayBeCopy ? ready() : await pass.step("FirewallsReady", () => reconcileFirewalls(scope)),
    await pass.step("PlacementGroupsReady", () => reconcilePlacementGroups(scope)),
  ];
  const setbacks = outcomes.filter((outcome): outcome is Setback => outcome.state !== "ready");
  const [setback] = [...setbacks.filter((each) => each.state === "stalled"), ...setbacks];
  // Cluster API stops health checks while Ready is False, so once provisioned only a lasting fault turns it.
  if (setback) return { ...setback, passing: setback.passing === true || setback.state === "waiting" };
  if (annotation(pass.object, STATE.creating))
    await pass.store({ annotations: { [STATE.creating]: "", [BLOCK_MOVE_ANNOTATION]: null } });
  pass.status.initialization = { provisioned: true };
  return ready();
}

async function reconcileEndpoint(scope: ClusterScope, attachment: Attachment | undefined): Promise<Result> {
  const { controlPlaneLoadBalancer: balancer, controlPlaneEndpoint: endpoint } = scope.spec;
  if (balancer?.enabled) return reconcileLoadBalancer(scope, balancer, attachment);
  const ofCluster = scope.pass.context.caches.clusterOf(scope.pass.object)?.spec?.controlPlaneEndpoint;
  if ([endpoint, ofCluster].some((each) => each?.host && each.port)) return ready();
  return waiting(
    "WaitingForEndpoint",
    "There is no load balancer. Set spec.controlPlaneEndpoint, or wait for the hosted control plane to set it.",
  );
}
