/** Where a Service's load balancer is. It cannot move, so the settings matter only when it is created. */
import type { LoadBalancer } from "../../hetzner/wire.ts";
import { ANNOTATION_PREFIX, invalid } from "./annotations.ts";
import { attempt } from "./attempt.ts";
import { subnetsOf } from "./network.ts";
import type { PlanScope } from "./scope.ts";
import { annotationOf } from "./services.ts";
import type { Placement } from "./targets.ts";
import { quoted } from "./value-types.ts";

export type Place = { location: string } | { network_zone: string };

export function choosePlace({ defaultLocation, options }: PlanScope, placement: Placement): Place {
  const zone = options["network-zone"];
  if (zone && !options.location) return { network_zone: zone };
  const location = options.location ?? defaultLocation ?? placement.location;
  if (!location) throw invalid("location", "is needed, as no Node tells where the cluster is.");
  return { location };
}

/** Throws unless Hetzner has the place, and the cluster's network reaches it. */
export async function requirePlace(scope: PlanScope, place: Place, { costly = false } = {}): Promise<void> {
  const { project, call, networkID } = scope;
  const locations = await project.catalogue.locations(call);
  const [annotation, value, field] =
    "location" in place
      ? (["location", place.location, "name"] as const)
      : (["network-zone", place.network_zone, "network_zone"] as const);
  const zone = locations.find((each) => each[field] === value)?.network_zone;
  if (zone === undefined) {
    const known = new Set(locations.map((each) => each[field]));
    throw invalid(annotation, `is ${quoted(value)}. Hetzner has ${[...known].join(", ")}.`, { costly });
  }
  if (networkID === undefined) return;
  await project.networks.load(call);
  const zones = new Set(subnetsOf(project.networks.get(networkID)).map((subnet) => subnet.network_zone));
  if (zones.size > 0 && !zones.has(zone))
    throw invalid(annotation, `is ${quoted(value)}, but the cluster's network is in ${[...zones].join(", ")}.`, {
      costly,
    });
}

/** A default is only for new load balancers and may differ, but one that no new load balancer could use is named. */
export async function warnOfPlace(scope: PlanScope, { location }: LoadBalancer): Promise<void> {
  const actual = { location: location.name, "network-zone": location.network_zone };
  for (const name of ["location", "network-zone"] as const) {
    const asked = scope.options[name];
    if (asked === undefined || asked === actual[name]) continue;
    if (annotationOf(scope.service, name) === undefined) {
      const place = name === "location" ? { location: asked } : { network_zone: asked };
      await attempt(scope, `the ${name}`, () => requirePlace(scope, place));
    } else {
      const message = `${ANNOTATION_PREFIX}${name} is ${asked}, but the load balancer is in ${actual[name]} and cannot move.`;
      scope.warn("LocationUnchanged", message);
    }
  }
}
