/** Removes the server of a machine that was deleted while its create was on the way. */
import { CLUSTER_NAME_LABEL } from "../../api/names.ts";
import type { HetznerCluster, HetznerMachine } from "../../api/v1beta2/index.ts";
import { selectorOf } from "../../hetzner/ownership.ts";
import { keyOf } from "../../runtime/index.ts";
import { accessMachine, callerFor, labelsOf } from "../shared/access/index.ts";
import { type Context, intentOf, isActiveNow } from "../shared/framework/index.ts";
import {
  annotation,
  clusterKeyOf,
  clusterNameOf,
  hasAnnotation,
  infraMachines,
  isDeleting,
  isMachineKind,
  STATE,
} from "../shared/objects/index.ts";
import { isBooting } from "../shared/server/index.ts";

/** As much of the machine as it takes to find its server. */
export type AbandonedCreate = Pick<HetznerMachine, "apiVersion" | "kind" | "metadata" | "spec">;

export function abandonedCreateOf(machine: HetznerMachine): AbandonedCreate {
  const { apiVersion, kind, metadata, spec } = machine;
  const { namespace, name, uid } = metadata;
  const annotations = Object.fromEntries(
    [STATE.creating, STATE.claim, STATE.token].flatMap((key) =>
      hasAnnotation(machine, key) ? [[key, annotation(machine, key) ?? ""]] : [],
    ),
  );
  const labels = { [CLUSTER_NAME_LABEL]: clusterNameOf(machine) ?? "" };
  return {
    apiVersion,
    kind,
    metadata: { namespace, name, uid, labels, annotations },
    spec: { clusterID: spec.clusterID },
  };
}

/** Resolves to true once nothing is left, or a new machine of the same name has taken the server over. */
export async function removeAbandoned(
  context: Context,
  cluster: HetznerCluster,
  machine: AbandonedCreate,
  signal: AbortSignal,
): Promise<boolean> {
  const { kind, metadata } = machine;
  // The record is text on an object that people can edit, and must not lead to another cluster.
  if (!isMachineKind(kind) || clusterKeyOf(machine) !== clusterKeyOf(cluster)) return true;
  // The cluster's teardown takes the server along, and needs the record for that.
  if (isDeleting(cluster)) return false;
  const access = await accessMachine(context, machine);
  if (access.state !== "ready" || !(await isActiveNow(context, access.status, signal))) return false;
  const { project, identity } = access.status;
  const caller = callerFor(cluster, "urgent", signal);
  const labels = labelsOf(identity, machine);
  const intents = [intentOf({ object: machine, store: async () => {} })];
  const settled = context.clock.now() > project.once.settledAtMs({ labels, intents });
  await project.servers.search({ label_selector: selectorOf(labels) }, caller);
  if (await context.kube.get(infraMachines(kind), metadata, { signal })) return true;
  const servers = project.servers
    .owned(labels)
    .filter(({ status, protection }) => status !== "deleting" && !protection?.delete);
  // Hetzner refuses to delete a server while it is being created.
  for (const { id } of servers.filter((server) => !isBooting(server))) {
    await project.servers.delete(id, caller);
    context.logger.info({ key: keyOf(machine), server: id }, "Deleted a server whose machine went during its create");
  }
  return settled && servers.length === 0;
}
