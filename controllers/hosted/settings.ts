import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { ipamProblem } from "../../cloud-controller/ipam/allocator.ts";
import type { ControllerPlan } from "../../cloud-controller/plan.ts";
import { serviceSettingsFromSpec } from "../../cloud-controller/service/index.ts";
import { parseRanges } from "../../lib/ip-range.ts";
import { type Cluster, isDeleting } from "../shared/objects/index.ts";

/** The controllers that a HetznerCluster asks for. One that cannot work is left out, and `problem` says why. */
export function hostedPlan(
  { spec }: HetznerCluster,
  cluster: Cluster | undefined,
  { disableCSRApproval }: { disableCSRApproval: boolean },
): { plan: ControllerPlan; problem: string | undefined } {
  const { node, nodeLifecycle, service, route, nodeIPAM, csrApproval } = spec.cloudController ?? {};
  const { pods, services } = cluster?.spec?.clusterNetwork ?? {};
  const podCIDRs = pods?.cidrBlocks ?? [];
  const maskSize = { ipv4: nodeIPAM?.ipv4MaskSize, ipv6: nodeIPAM?.ipv6MaskSize };
  const ipam = { podCIDRs, serviceCIDRs: services?.cidrBlocks ?? [], maskSize };
  const routable = parseRanges(podCIDRs).some(({ family }) => family === "ipv4");
  const routeProblem = route?.enabled && !routable ? "Routes need an IPv4 Pod range" : undefined;
  const maskProblem = nodeIPAM?.enabled ? ipamProblem(ipam) : undefined;
  const zoneLabel = node?.zoneLabel ?? "Location";
  const plan: ControllerPlan = {
    node: node?.enabled
      ? {
          addressFamily: node.addressFamily ?? "ipv4",
          zoneLabel: { cloud: zoneLabel, robot: zoneLabel },
          forwardInternalIPs: true,
        }
      : undefined,
    nodeLifecycle: nodeLifecycle?.enabled,
    service: service?.enabled ? { ...serviceSettingsFromSpec(service), closing: isDeleting(cluster) } : undefined,
    route: route?.enabled && !routeProblem ? { podCIDRs } : undefined,
    nodeIPAM: nodeIPAM?.enabled && !maskProblem ? ipam : undefined,
    csrApproval: !disableCSRApproval && csrApproval?.enabled !== false,
  };
  const problem = routeProblem ?? maskProblem;
  return { plan, problem: problem && `${problem}. Correct the Cluster's spec.clusterNetwork.pods.cidrBlocks.` };
}
