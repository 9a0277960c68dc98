// What the collector learns from the API servers. Nothing here reads a cache of objects, and every failure is thrown.
import { CLUSTER_NAME_LABEL, DELETE_FOR_MOVE_ANNOTATION, PAUSED_ANNOTATION } from "../../api/names.ts";
import { serverIDIn } from "../../hetzner/addresses.ts";
import { type ClusterIdentity, LABEL, labelValue, ownerKey } from "../../hetzner/ownership.ts";
import type { Server } from "../../hetzner/wire.ts";
import { type KubeClient, type KubeObject, type ListOptions, parseUntrustedKubeconfig } from "../../runtime/index.ts";
import type { Resource } from "../../runtime/index.ts";
import type { Access } from "../shared/access.ts";
import type { Context } from "../shared/context.ts";
import { clusters, hetznerClusters, infraMachines, MACHINE_KINDS, machines } from "../shared/kinds.ts";
import { hasAnnotation, isDeleting } from "../shared/state.ts";
import { KUBECONFIG_SUFFIX, kubeconfigOf, workloadClient } from "../shared/workload-access.ts";
import { isReady, nodes } from "../workload/nodes.ts";

const services: Resource = { group: "", version: "v1", plural: "services", kind: "Service", namespaced: true };
/** A workload cluster is not trusted to end a list. */
const MOST_PAGES = 200;

export interface Inquiry extends Access {
  readonly context: Context;
  readonly signal: AbortSignal;
}

/** False for a cluster that is paused, being moved or being deleted. */
export async function isActive({ context, identity, hetznerCluster, signal }: Inquiry): Promise<boolean> {
  const cluster = await context.kube.get(clusters, identity, { signal });
  const own = await context.kube.get(hetznerClusters, hetznerCluster.metadata, { signal });
  const isHalted = (object: KubeObject | undefined): boolean =>
    !object ||
    isDeleting(object) ||
    [PAUSED_ANNOTATION, DELETE_FOR_MOVE_ANNOTATION].some((key) => hasAnnotation(object, key));
  return !cluster?.spec?.paused && !isHalted(cluster) && !isHalted(own);
}

/** Those of the servers that neither an infrastructure machine nor a Machine stands for. */
export async function withoutMachine({ context, identity, signal }: Inquiry, servers: Server[]): Promise<Server[]> {
  const { namespace, name } = identity;
  const owners = new Set<string | number | undefined>();
  for (const kind of MACHINE_KINDS) {
    for (const { metadata } of await context.kube.list(infraMachines(kind), { namespace, metadataOnly: true, signal }))
      owners.add(ownerKey(namespace, { kind, name: metadata.name }));
  }
  const labelSelector = `${CLUSTER_NAME_LABEL}=${name}`;
  for await (const { items } of context.kube.pages(machines, { namespace, labelSelector, signal })) {
    for (const { spec } of items)
      owners.add(ownerKey(namespace, spec.infrastructureRef)).add(serverIDIn(spec.providerID));
  }
  return servers.filter(({ id, labels }) => !owners.has(id) && !owners.has(labels[LABEL.ownerKey] ?? ""));
}

/** The IDs of those of the cluster's servers that are a Ready Node. */
export async function readyServers(inquiry: Inquiry, servers: readonly Server[]): Promise<Set<number>> {
  const byName = new Map(servers.map(({ name, id }) => [name.toLowerCase(), id]));
  const ids = new Set(byName.values());
  const ready = new Set<number>();
  let recognised = false;
  for await (const node of inWorkloadCluster(inquiry, nodes, {})) {
    for (const id of [serverIDIn(node.spec.providerID), byName.get(node.metadata.name)]) {
      if (id === undefined || !ids.has(id)) continue;
      recognised = true;
      if (isReady(node)) ready.add(id);
    }
  }
  if (!recognised) throw new Error("No Node is a server of this cluster, so the kubeconfig may be another cluster's");
  return ready;
}

/** The UID of every Service, as labels spell it. */
export async function serviceUIDs(inquiry: Inquiry): Promise<Set<string>> {
  const uids = new Set<string>();
  for await (const { metadata } of inWorkloadCluster(inquiry, services, { metadataOnly: true }))
    uids.add(labelValue(metadata.uid ?? ""));
  return uids;
}

async function* inWorkloadCluster<T extends KubeObject>(
  { context, identity, signal }: Inquiry,
  resource: Resource<T>,
  options: ListOptions,
): AsyncGenerator<T> {
  const kube = await connect(context, identity);
  try {
    let pages = 0;
    for await (const { items } of kube.pages(resource, { ...options, pageSize: 100, signal })) {
      if (++pages > MOST_PAGES) throw new Error(`The workload cluster lists too many ${resource.plural}`);
      yield* items;
    }
  } finally {
    kube.close();
  }
}

async function connect(context: Context, identity: ClusterIdentity): Promise<KubeClient> {
  const kubeconfig = await kubeconfigOf(context, identity);
  if (kubeconfig === undefined) throw new Error(`Secret ${identity.name}${KUBECONFIG_SUFFIX} holds no kubeconfig`);
  return workloadClient(context, parseUntrustedKubeconfig(kubeconfig));
}
