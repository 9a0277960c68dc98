/** Reads what the decision about one cluster needs. The controller and `caphz migrate` share it. */
import type { HetznerCluster, HetznerMachine } from "../../api/v1beta2/index.ts";
import { serverIDIn } from "../../hetzner/addresses.ts";
import type { Caller } from "../../hetzner/budget.ts";
import type { Collection } from "../../hetzner/collection.ts";
import { selectorOf } from "../../hetzner/ownership.ts";
import type { LoadBalancer, Network, PlacementGroup, Resource, Server } from "../../hetzner/wire.ts";
import { caphClusterLabels, fitsCaphLabel } from "./names.ts";

/** A HetznerCluster with its HCloudMachines. */
export interface Subject {
  readonly cluster: HetznerCluster;
  readonly machines: readonly HetznerMachine[];
}

/** Lists the resources with the cluster's CAPH label, and reads any others that its objects name by ID. */
export interface Survey {
  readonly servers: readonly Server[];
  readonly networks: readonly Network[];
  readonly loadBalancers: readonly LoadBalancer[];
  readonly placementGroups: readonly PlacementGroup[];
}

export type Reader<T extends Resource> = Pick<Collection<T>, "search" | "read">;
export type Cloud = { readonly [Kind in keyof Survey]: Reader<Survey[Kind][number]> };

export function recordedIDs({ cluster: { status }, machines }: Subject): Record<keyof Survey, number[]> {
  const known = (ids: (number | undefined)[]): number[] => ids.flatMap((id) => id || []);
  return {
    servers: known(machines.map(({ spec }) => serverIDIn(spec.providerID))),
    networks: known([status?.networkStatus?.id]),
    loadBalancers: known([status?.controlPlaneLoadBalancer?.id]),
    placementGroups: known(status?.hcloudPlacementGroups?.map(({ id }) => id) ?? []),
  };
}

export async function survey(cloud: Cloud, subject: Subject, caller: Caller): Promise<Survey> {
  const query = { label_selector: selectorOf(caphClusterLabels(subject.cluster)) };
  const recorded = recordedIDs(subject);
  const look = async <T extends Resource>(reader: Reader<T>, ids: readonly number[]): Promise<T[]> => {
    const found = fitsCaphLabel(subject.cluster) ? await reader.search(query, caller) : [];
    // A list alone never proves absence.
    for (const id of new Set(ids).difference(new Set(found.map((each) => each.id)))) {
      const item = await reader.read(id, caller);
      if (item) found.push(item);
    }
    return found;
  };
  return {
    servers: await look(cloud.servers, recorded.servers),
    networks: await look(cloud.networks, recorded.networks),
    loadBalancers: await look(cloud.loadBalancers, recorded.loadBalancers),
    placementGroups: await look(cloud.placementGroups, recorded.placementGroups),
  };
}
