/** Where an object stands between CAPH and caphz. All of it is read from the object, so a restart loses nothing. */
import { isIP } from "node:net";
import { PREFIX, RELEASE_ANNOTATION } from "../../api/names.ts";
import type { HetznerCluster, HetznerMachine } from "../../api/v1beta2/index.ts";
import type { KubeObject } from "../../runtime/index.ts";
import type { Caches } from "../shared/framework/index.ts";
import {
  annotation,
  clusterKeyOf,
  hasAnnotation,
  isDeleting,
  isManagedElsewhere,
  STATE,
} from "../shared/objects/index.ts";
import { hasCaphFinalizer } from "./names.ts";

/** The values of `STATE.adoption`. */
export const STAGE = { begun: "begun", done: "done" } as const;
/** The user's word, as a list of Hetzner IDs, that resources with CAPH's label are this cluster's. */
export const ADOPT_ANNOTATION = `${PREFIX}adopt`;
export const MACHINES = { awaiting: "awaitingAdoption", withServer: "withServer" } as const;

/** Indexes of HCloudMachines by the key of their Cluster. */
export const MACHINE_INDEXES = {
  [MACHINES.awaiting]: (machine: HetznerMachine): string[] =>
    awaitsAdoption(machine) ? [clusterKeyOf(machine) ?? ""] : [],
  [MACHINES.withServer]: (machine: HetznerMachine): string[] =>
    machine.spec.providerID ? [clusterKeyOf(machine) ?? ""] : [],
};

export function isAdopted(object: KubeObject): boolean {
  return annotation(object, STATE.adoption) === STAGE.done;
}

/** CAPH's finalizer comes back whenever CAPH has run again, and the object is then adopted again. */
export function awaitsAdoption(object: KubeObject): boolean {
  if (annotation(object, STATE.adoption) === STAGE.begun) return true;
  return hasCaphFinalizer(object) && !(isAdopted(object) && isDeleting(object));
}

/** Without CAPH's finalizer, a cluster that caphz has never claimed is examined if it names anything in the cloud. */
export function clusterAwaitsAdoption(caches: Caches, cluster: HetznerCluster): boolean {
  if (isManagedElsewhere(cluster)) return false;
  if (awaitsAdoption(cluster)) return true;
  const { spec, status } = cluster;
  if (spec.clusterID || annotation(cluster, STATE.claim) || isDeleting(cluster)) return false;
  return (
    Boolean(status?.networkStatus?.id ?? status?.controlPlaneLoadBalancer?.id) ||
    (spec.controlPlaneLoadBalancer?.enabled === true && isIP(spec.controlPlaneEndpoint?.host ?? "") !== 0) ||
    caches.infraMachines.HCloudMachine.keysByIndex(MACHINES.withServer, clusterKeyOf(cluster) ?? "").length > 0
  );
}

export function isFromCaph(object: KubeObject): boolean {
  return hasAnnotation(object, STATE.adoption) || hasCaphFinalizer(object);
}

/** A managed-by cluster is never written to, so nothing on it tells whether it came from CAPH. */
export function isHandedBack(cluster: HetznerCluster): boolean {
  return hasAnnotation(cluster, RELEASE_ANNOTATION) && (isFromCaph(cluster) || isManagedElsewhere(cluster));
}
