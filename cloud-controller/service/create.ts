import type { CreateRequest } from "../../hetzner/collection.ts";
import { hasCode } from "../../hetzner/errors.ts";
import { completeService } from "../../hetzner/load-balancer-changes.ts";
import { LABEL, labelValue } from "../../hetzner/ownership.ts";
import type { LoadBalancer } from "../../hetzner/wire.ts";
import { invalid, type Options } from "./annotations.ts";
import { defaultName } from "./claim.ts";
import { intendingLoadBalancer, intentOf } from "./intents.ts";
import { ownedLabels, proofOf } from "./labels.ts";
import type { LoadBalancerPlan } from "./plan.ts";
import { Refusal } from "./refusal.ts";
import type { ServiceScope } from "./scope.ts";
import type { Backend } from "./targets.ts";
import { quoted } from "./value-types.ts";

type Place = { location: string } | { network_zone: string };

const BAD_TARGET = ["invalid_input", "resolve_cloud_private_targets_error", "resolve_cloud_public_targets_error"];

/** One request carries the network, the ports and the cloud targets. */
export function createLoadBalancer(
  scope: ServiceScope,
  options: Options,
  plan: LoadBalancerPlan,
): Promise<LoadBalancer> {
  const { loadBalancers, once } = scope.project;
  const create = (request: CreateRequest): Promise<LoadBalancer> =>
    once.create(loadBalancers, request, scope.call, intentOf(scope, "service-load-balancer"));
  const { network, services = [], targets = [], type, algorithm, publicInterface } = plan.wanted;
  // A create cannot choose an address or a subnet. The network then follows as an action, and so does all that needs it.
  const joined = network && !network.ip && !network.ipRange ? network.id : undefined;
  const place = choosePlace(scope, options, plan.backends);
  const request = {
    name: options.name ?? defaultName(scope.uid),
    labels: ownedLabels(scope, "service-load-balancer"),
    load_balancer_type: type,
    ...place,
    algorithm: algorithm && { type: algorithm },
    network: joined,
    public_interface: joined === undefined ? undefined : publicInterface,
    services: services.map((service) => completeService(service)),
    targets: targets.filter((target) => target.server && (joined !== undefined || !target.use_private_ip)),
  };
  return scope.creates.run("load balancer", async () => {
    requireRoom(scope);
    try {
      return await create(request);
    } catch (error) {
      if (hasCode(error, "invalid_input", "not_found")) await requireKnown(scope, place);
      if (!hasCode(error, ...BAD_TARGET) || request.targets.length === 0) throw error;
      // One server that has just gone must not keep the others from serving.
      return create({ ...request, targets: [] });
    }
  });
}

function requireRoom(scope: ServiceScope): void {
  const most = scope.settings.limits?.maxLoadBalancers ?? Infinity;
  const owned = scope.project.loadBalancers.owned(proofOf(scope, "service-load-balancer"));
  const served = new Set([labelValue(scope.uid), ...owned.map(({ labels }) => labels[LABEL.part])]);
  const unseen = intendingLoadBalancer(scope).filter((uid) => !served.has(labelValue(uid)));
  if (owned.length + unseen.length < most) return;
  const message = `The cluster's Services may have ${most} load balancers. Raise spec.cloudController.service.maxLoadBalancers of the HetznerCluster.`;
  throw new Refusal("LoadBalancerLimitReached", message);
}

function choosePlace({ defaultLocation }: ServiceScope, options: Options, backends: readonly Backend[]): Place {
  const zone = options["network-zone"];
  if (zone && !options.location) return { network_zone: zone };
  const location = options.location ?? defaultLocation ?? commonestLocation(backends);
  if (!location) throw invalid("location", "is needed, as no Node tells where the cluster is.");
  return { location };
}

function commonestLocation(backends: readonly Backend[]): string | undefined {
  const locations = backends.flatMap(({ lookup }) => {
    if (lookup.kind === "cloud") return lookup.server.location.name;
    return lookup.kind === "robot" ? lookup.server.dc.toLowerCase().replace(/-.*/, "") : [];
  });
  const groups = [...Map.groupBy(locations, (location) => location).values()];
  return groups.toSorted((a, b) => b.length - a.length)[0]?.[0];
}

/** Asked only after a refusal, to name the annotation at fault. */
async function requireKnown({ project, call }: ServiceScope, place: Place): Promise<void> {
  const locations = await project.catalogue.locations(call);
  const [annotation, value, known] =
    "location" in place
      ? (["location", place.location, locations.map(({ name }) => name)] as const)
      : (["network-zone", place.network_zone, locations.map((each) => each.network_zone)] as const);
  if (!known.includes(value))
    throw invalid(annotation, `is ${quoted(value)}. Hetzner has ${[...new Set(known)].join(", ")}.`);
}
