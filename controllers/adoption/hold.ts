/** When the controllers must leave an object alone, because it is CAPH's or on its way from or to CAPH. */
import { keyOf, type KubeObject } from "../../runtime/index.ts";
import type { Context } from "../shared/context.ts";
import { clusterKeyOf } from "../shared/state.ts";
import { CAPH_NAMESPACE } from "./caph.ts";
import { awaitsAdoption, clusterAwaitsAdoption, isFromCaph, isHandedBack } from "./stage.ts";

/** How soon a held object is looked at again. Looking costs no request. */
export const HELD_RECHECK_MS = 10_000;

/**
 * The namespace of a CAPH manager that leads. A tenant can create a Lease of any name, so one outside the providers'
 * namespaces stops only the work on what came from CAPH.
 */
export function caphLeadsIn({ caches, options }: Context, fromCaph: boolean): string | undefined {
  const trusted = [CAPH_NAMESPACE, options.leaderElectNamespace];
  return caches.caphLeaders.namespaces.find((namespace) => fromCaph || trusted.includes(namespace));
}

export function isHeld(context: Context, object: KubeObject): boolean {
  const { caches } = context;
  const cluster =
    object.kind === "HetznerCluster"
      ? caches.hetznerClusters.get(keyOf(object))
      : caches.hetznerClusterOf(clusterKeyOf(object));
  if (awaitsAdoption(object) || (cluster && (clusterAwaitsAdoption(caches, cluster) || isHandedBack(cluster))))
    return true;
  return caphLeadsIn(context, isFromCaph(object) || (cluster !== undefined && isFromCaph(cluster))) !== undefined;
}

/** CAPH labels each Secret that it uses. */
export function isSecretHeld(context: Context, secret: KubeObject): boolean {
  return caphLeadsIn(context, secret.metadata.labels?.["caph.environment"] !== undefined) !== undefined;
}
