// What the collector learns from the API servers. Nothing here reads a cache of objects, and every failure is thrown.
import { CLUSTER_NAME_LABEL } from "../../api/names.ts";
import { isReady, nodes } from "../../cloud-controller/nodes.ts";
import { services } from "../../cloud-controller/service/services.ts";
import { serverIDIn } from "../../hetzner/addresses.ts";
import { type ClusterIdentity, LABEL, labelValue, ownerKey } from "../../hetzner/ownership.ts";
import type { Resource as HetznerResource, Server } from "../../hetzner/wire.ts";
import {
  type KubeClient,
  type KubeObject,
  type ListOptions,
  parseUntrustedKubeconfig,
  type Resource,
} from "../../runtime/index.ts";
import { type Access, KUBECONFIG_SUFFIX, kubeconfigOf, workloadClient } from "../shared/access/index.ts";
import type { Context } from "../shared/framework/index.ts";
import { infraMachines, MACHINE_KINDS, machines } from "../shared/objects/index.ts";

/** A workload cluster is not trusted to end a list. */
const MOST_PAGES = 200;

export interface OrphanScope extends Access {
  readonly context: Context;
  readonly signal: AbortSignal;
}

/** Those of the servers that neither an infrastructure machine nor a Machine stands for. */
export async function withoutMachine(
  { context, identity, signal }: OrphanScope,
  servers: HetznerResource[],
): Promise<HetznerResource[]> {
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
export async function readyServers(scope: OrphanScope, servers: readonly Server[]): Promise<Set<number>> {
  const byName = new Map(servers.map(({ name, id }) => [name.toLowerCase(), id]));
  const ids = new Set(byName.values());
  const ready = new Set<number>();
  let recognised = false;
  for await (const node of inWorkloadCluster(scope, nodes, {})) {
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
export async function serviceUIDs(scope: OrphanScope): Promise<Set<string>> {
  const uids = new Set<string>();
  for await (const { metadata } of inWorkloadCluster(scope, services, { metadataOnly: true }))
    uids.add(labelValue(metadata.uid ?? ""));
  return uids;
}

async function* inWorkloadCluster<T extends KubeObject>(
  { context, identity, signal }: OrphanScope,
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
