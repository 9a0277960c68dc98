/** The endpoint that is in use, which an edit of the spec cannot change. */
import { isIP } from "node:net";
import { ready, stalled } from "../../runtime/index.ts";
import type { Result } from "../shared/conditions/index.ts";
import { hasWorked } from "../shared/objects/index.ts";
import { cachedLoadBalancer, type ClusterScope } from "../shared/resources/index.ts";

/**
 * Cluster API copies the endpoint to the Cluster once, and certificates and kubeconfigs follow that copy. One that the
 * user wrote into the Cluster may lead to a proxy of theirs, so it counts only if it leads to our load balancer.
 */
export function publishedEndpoint(scope: ClusterScope): { host: string; port: number } | undefined {
  const { host, port } = scope.context.caches.clusterOf(scope.reconciliation.object)?.spec?.controlPlaneEndpoint ?? {};
  if (!host || !port || !hasWorked(scope.reconciliation.object)) return undefined;
  if (host === scope.spec.controlPlaneEndpoint?.host || addressesOf(scope).includes(host)) return { host, port };
  const { port: apiPort, extraServices = [] } = scope.spec.controlPlaneLoadBalancer ?? {};
  const service = cachedLoadBalancer(scope)?.services.find((each) => each.listen_port === port);
  const isServed = service?.destination_port === apiPort && !extraServices.some((each) => each.listenPort === port);
  return isServed && !isIP(host) ? { host, port } : undefined;
}

function addressesOf(scope: ClusterScope): (string | null | undefined)[] {
  const { public_net: net, private_net: attachments = [] } = cachedLoadBalancer(scope) ?? {};
  return [net?.ipv4.ip, net?.ipv6.ip, ...attachments.map(({ ip }) => ip)];
}

export function hostOf(scope: ClusterScope): string | undefined {
  const published = publishedEndpoint(scope)?.host;
  return published && isIP(published) ? published : scope.spec.controlPlaneEndpoint?.host;
}

/** Names an edit of the endpoint that came too late. */
export function checkEndpointEdit(scope: ClusterScope): Result {
  const [published, wanted] = [publishedEndpoint(scope), scope.spec.controlPlaneEndpoint];
  if (!published || !wanted?.host) return ready();
  // A name in the Cluster may lead to the address in the spec.
  const isSameHost =
    published.host === wanted.host || (!isIP(published.host) && addressesOf(scope).includes(wanted.host));
  if (isSameHost && published.port === wanted.port) return ready();
  return stalled(
    "EditWithoutEffect",
    `spec.controlPlaneEndpoint differs from host ${published.host} and port ${published.port}, which the Cluster publishes and kubeconfigs hold. That endpoint is still served. Put it back.`,
  );
}
