/**
 * Checks a Service against Hetzner and works out its load balancer. Nothing here writes. Each part goes through
 * `attempt`, and one with a mistake is planned as it is now.
 */
import {
  placesTaken,
  targetKey,
  type WantedLoadBalancer,
  type WantedNetwork,
} from "../../hetzner/load-balancer-changes.ts";
import type { LoadBalancer, LoadBalancerType } from "../../hetzner/wire.ts";
import { msSince } from "../../lib/clock.ts";
import { invalid } from "./annotations.ts";
import { attempt } from "./attempt.ts";
import type { Choice } from "./backends.ts";
import { type CertificatePlan, planCertificates } from "./certificates.ts";
import { lastPath, lastSelector } from "./kept.ts";
import { planNetwork, refuseWithoutNetwork } from "./network.ts";
import { forwardedPorts, plannedServices } from "./ports.ts";
import type { PlanScope } from "./scope.ts";
import { fitTargets, isCandidate, type Placement } from "./targets.ts";
import { quoted } from "./value-types.ts";

const DEFAULT_TYPE = "lb11";

export interface LoadBalancerPlan {
  /** Its `services` are those without a managed certificate, which is ordered later. */
  readonly wanted: WantedLoadBalancer;
  readonly network: WantedNetwork | undefined;
  readonly type: LoadBalancerType;
  /** Undefined while they are held as they are. */
  readonly certificates: CertificatePlan | undefined;
  readonly choice: Choice;
  readonly placement: Placement;
}

export async function planLoadBalancer(scope: PlanScope, balancer?: LoadBalancer): Promise<LoadBalancerPlan> {
  const { options } = scope;
  const path = await attempt(scope, "the path", () => askedPath(scope, balancer));
  const { publicInterface, usePrivate } = path ?? { usePrivate: presentPath(scope, balancer) };
  const roomy = balancer
    ? ((await attempt(scope, "the choice of type", () => askedType(scope, balancer))) ?? balancer.load_balancer_type)
    : await askedType(scope);
  const network = await planNetwork(scope, balancer);
  const certificates = await attempt(scope, "the choice of certificates", () =>
    planCertificates(scope, roomy, balancer),
  );
  const choice = { selector: chooseSelector(scope, balancer), usePrivate };
  const placement = await scope.backends.placement(scope.uid, choice, scope.call);
  for (const { reason, message } of placement.warnings) scope.warn(reason, message);
  if (placement.recheckAfterMs) scope.waits.wakeAt(scope.clock.now() + placement.recheckAfterMs);

  const type = balancer ? unlessTooSmall(scope, roomy, balancer, placement) : roomy;
  const wanted: WantedLoadBalancer = {
    type: type.name,
    algorithm: options["algorithm-type"],
    publicInterface,
    reverseDNS: { ipv4: options["ipv4-rdns"], ipv6: options["ipv6-rdns"] },
    services: plannedServices(scope, type, balancer?.services, certificates?.named),
    targets: fitTargets(scope, placement, { type, usePrivate }, balancer?.targets),
    keepTarget: placement.keepTarget,
  };
  return { wanted, network, type, certificates, choice, placement };
}

/** Undefined keeps the public interface as it is, and leaves the path to each Node. */
function askedPath(
  { networkID, options }: PlanScope,
  balancer?: LoadBalancer,
): { publicInterface?: boolean | undefined; usePrivate: boolean | undefined } {
  const { "disable-public-network": disabled, "use-private-ip": usePrivate } = options;
  const needy = (["use-private-ip", "disable-public-network"] as const).find((name) => options[name]);
  if (needy && networkID === undefined) refuseWithoutNetwork(needy);
  const closed = disabled ?? balancer?.public_net.enabled === false;
  if (closed && usePrivate === false) {
    throw invalid("use-private-ip", "cannot be false while the public interface is off: see disable-public-network.");
  }
  return { publicInterface: disabled === undefined ? undefined : !disabled, usePrivate: closed || usePrivate };
}

function presentPath(scope: PlanScope, balancer?: LoadBalancer): boolean | undefined {
  if (!balancer || scope.networkID === undefined) return undefined;
  return !balancer.public_net.enabled || lastPath(scope, balancer);
}

async function askedType(scope: PlanScope, balancer?: LoadBalancer): Promise<LoadBalancerType> {
  const name = scope.options.type ?? balancer?.load_balancer_type.name ?? DEFAULT_TYPE;
  const isIt = (type: LoadBalancerType): boolean => type.name === name || String(type.id) === name;
  const present = balancer && isIt(balancer.load_balancer_type) ? balancer.load_balancer_type : undefined;
  const types = present
    ? [present]
    : await scope.project.catalogue.loadBalancerTypes(scope.call, (all) => all.some(isIt));
  const offered = types.filter(
    (type) => type === present || !type.deprecation || msSince(scope.clock, type.deprecation.unavailable_after) < 0,
  );
  const type = offered.find(isIt);
  if (!type)
    throw invalid("type", `is ${quoted(name)}. Hetzner offers ${offered.map((each) => each.name).join(", ")}.`);
  if (type.deprecation) {
    const message = `Hetzner offers type ${type.name} only until ${type.deprecation.unavailable_after}. Choose another.`;
    scope.warn("LoadBalancerTypeDeprecated", message);
  }
  const ports = forwardedPorts(scope.service, scope.options).length;
  if (ports > type.max_services)
    throw invalid("type", `must name a larger type: ${type.name} holds ${type.max_services} ports, and not ${ports}.`);
  return type;
}

/** A smaller type must not cost Nodes the targets that they have. */
function unlessTooSmall(
  scope: PlanScope,
  type: LoadBalancerType,
  { targets, load_balancer_type: present }: LoadBalancer,
  placement: Placement,
): LoadBalancerType {
  const staying = targets.filter((target) => placement.targets.has(targetKey(target)) || placement.keepTarget(target));
  const taken = staying.reduce((sum, target) => sum + placesTaken(target), 0);
  if (type.name === present.name || taken <= type.max_targets) return type;
  scope.refuse(
    invalid("type", `must name a larger type: ${type.name} holds ${type.max_targets} targets, and not ${taken}.`),
  );
  return present;
}

/** A new selector that matches no Node would take every target away, so the last one applies until it does. */
function chooseSelector(scope: PlanScope, balancer?: LoadBalancer): Choice["selector"] {
  const [asked, last] = [scope.options["node-selector"], lastSelector(scope)];
  if (!asked || asked.text === last?.text || scope.strict || !balancer?.targets.length) return asked;
  if (scope.nodes.list().some((node) => isCandidate(node) && asked(node.metadata.labels))) return asked;
  scope.refuse(invalid("node-selector", `is ${quoted(asked.text)}, which matches no Node. It applies once it does.`));
  return last;
}
