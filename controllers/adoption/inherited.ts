/** What the other reconcilers do differently for a cluster that came from CAPH. */
import type { HetznerCluster, HetznerClusterStatus, HetznerMachine } from "../../api/v1beta2/index.ts";
import type { WantedService } from "../../hetzner/load-balancer-changes.ts";
import type { Labels, LoadBalancer } from "../../hetzner/wire.ts";
import { getCondition } from "../../runtime/index.ts";
import type { Pass, Reconciled } from "../shared/pass.ts";
import { isManagedElsewhere } from "../shared/state.ts";
import { caphServerLabels, fitsCaphLabel } from "./caph.ts";
import { isAdopted } from "./stage.ts";

/** Those of CAPH's conditions that no reconciler of ours writes. */
const CAPH_CONDITIONS = new Set([
  "Available",
  "ControlPlaneEndpointSet",
  "Deleting",
  "HCloudRateLimitExceeded",
  "HCloudTokenAvailable",
  "LoadBalancerReady",
  "PlacementGroupsSynced",
  "RemediationSkipped",
  "SSHPrivateKeyAvailable",
  "ServerAvailable",
  "ServerCreated",
  "ServerProvisioned",
  "TargetClusterReady",
  "TargetClusterSecretReady",
]);

type CommonStatus = Pick<HetznerClusterStatus, "conditions" | "deprecated">;

/** Older releases wrote the old list alone. Ready stays True until a reconciler sees a reason against it. */
export function carryReadyOver<T extends Reconciled>(pass: Pass<T>): void {
  const status: CommonStatus = pass.status;
  const wasReady = getCondition(status.deprecated?.v1beta1?.conditions, "Ready")?.status === "True";
  if (wasReady && !pass.condition("Ready")) pass.setCondition("Ready", "True", "Ready");
}

/** Drops the conditions that nobody would update again. */
export function forgetCaphStatus<T extends Reconciled>(pass: Pass<T>): void {
  carryReadyOver(pass);
  const status: CommonStatus = pass.status;
  status.deprecated = undefined;
  status.conditions = status.conditions?.filter(({ type }) => !CAPH_CONDITIONS.has(type));
}

/** The labels by which CAPH would find a new server. */
export function inheritedServerLabels(cluster: HetznerCluster, machine: HetznerMachine): Labels {
  const mayReturn = isAdopted(cluster) || (isManagedElsewhere(cluster) && machine.kind === "HCloudMachine");
  return mayReturn && fitsCaphLabel(cluster) ? caphServerLabels(cluster, machine) : {};
}

/**
 * CAPH never changes an extra service that exists, and of the API service, which comes first, only the health check
 * and the switch to the PROXY protocol. People have tuned the rest by hand, and rely on it.
 */
export function sparingTunedSettings(balancer: LoadBalancer, services: readonly WantedService[]): WantedService[] {
  return services.map((service, index) => {
    const present = balancer.services.find((each) => each.listen_port === service.listen_port);
    if (!present) return service;
    const { listen_port, destination_port, protocol } = present;
    const changes = { proxyprotocol: service.proxyprotocol || undefined, health_check: service.health_check };
    return { listen_port, destination_port, protocol, ...(index === 0 && changes) };
  });
}
