import type { Caller } from "../../hetzner/budget.ts";
import type { Collection } from "../../hetzner/collection.ts";
import { carries, clusterLabels, LABEL, ownershipIn, type Role, roleLabels } from "../../hetzner/ownership.ts";
import type { Project } from "../../hetzner/project.ts";
import type { LoadBalancer, Resource, Server } from "../../hetzner/wire.ts";
import { type Inquiry, readyServers, serviceUIDs, withoutMachine } from "./evidence.ts";
import { ageMs, GRACE_MS, isStray, serversOf } from "./strays.ts";

/** One kind of resource that can be orphaned. */
export interface Quarry<T extends Resource> {
  /** What it lacks, for messages. */
  readonly owner: string;
  collection(project: Project): Pick<Collection<T>, "kind" | "noun" | "read" | "delete">;
  /** All that the cluster has, from the inventory. */
  all(inquiry: Inquiry): T[];
  /** Those whose owner an uncached read does not find. It costs no Hetzner request. */
  ownerless(inquiry: Inquiry, candidates: T[]): Promise<T[]>;
  /** Those that nothing depends on. */
  idle(inquiry: Inquiry, orphans: T[]): Promise<T[]>;
  /** Runs just before the removal. True puts the removal off until the next check. */
  prepare?(inquiry: Inquiry, resource: T, caller: Caller): Promise<boolean>;
}

export function oldEnough<T extends Resource>({ context }: Inquiry, resources: T[]): T[] {
  return resources.filter((resource) => ageMs(resource, context.clock.now()) >= GRACE_MS);
}

/** The resource as it is now, unless it has gone, changed hands or is protected. */
export async function stillRemovable<T extends Resource>(
  collection: Pick<Collection<T>, "read">,
  known: T,
  caller: Caller,
): Promise<T | undefined> {
  const fresh = await collection.read(known.id, caller);
  return fresh && carries(fresh, ownershipIn(known.labels)) && !fresh.protection?.delete ? fresh : undefined;
}

const servers: Quarry<Server> = {
  owner: "machine",
  collection: (project) => project.servers,
  all: serversOf,
  async ownerless(inquiry, candidates) {
    const strays = candidates.filter((server) => isStray(inquiry.context.caches, server));
    return strays.length > 0 ? withoutMachine(inquiry, strays) : [];
  },
  async idle(inquiry, orphans) {
    const ready = await readyServers(inquiry, serversOf(inquiry));
    return orphans.filter(({ id }) => !ready.has(id));
  },
  async prepare({ project }, server, caller) {
    const holdsData = server.labels[LABEL.role] === "control-plane" || Boolean(server.volumes?.length);
    if (!holdsData || server.status !== "running") return false;
    await project.servers.command(server, "shutdown", undefined, caller);
    return true;
  },
};

function ofServices(
  role: Role,
  collection: (project: Project) => Pick<Collection<Resource>, "kind" | "noun" | "read" | "delete" | "owned">,
  isUsed: (project: Project, id: number) => boolean,
): Quarry<Resource> {
  return {
    owner: "Service",
    collection,
    all: ({ project, identity }) => collection(project).owned({ ...clusterLabels(identity), ...roleLabels(role) }),
    async ownerless(inquiry, candidates) {
      const uids = await serviceUIDs(inquiry);
      return candidates.filter(({ labels }) => labels[LABEL.part] && !uids.has(labels[LABEL.part] ?? ""));
    },
    async idle(inquiry, orphans) {
      // It throws if the Services came from some other cluster.
      await readyServers(inquiry, serversOf(inquiry));
      return orphans.filter(({ id }) => !isUsed(inquiry.project, id));
    },
  };
}

function certificatesOf(balancer: LoadBalancer | undefined): number[] {
  return balancer?.services.flatMap(({ http }) => http?.certificates ?? []) ?? [];
}

const loadBalancers: Quarry<Resource> = {
  ...ofServices(
    "service-load-balancer",
    (project) => project.loadBalancers,
    () => false,
  ),
  /** Nothing lists certificates for the collector's sake, so it learns of them from the load balancer that goes. */
  async prepare({ project }, { id }, caller) {
    for (const each of certificatesOf(project.loadBalancers.get(id))) await project.certificates.read(each, caller);
    return false;
  },
};

const certificates = ofServices(
  "certificate",
  (project) => project.certificates,
  (project, id) => project.loadBalancers.all().some((balancer) => certificatesOf(balancer).includes(id)),
);

export const QUARRIES: readonly Quarry<Resource>[] = [servers, loadBalancers, certificates];
