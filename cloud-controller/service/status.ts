import { isDeepStrictEqual } from "node:util";
import { STATE_ANNOTATION_PREFIX } from "../../api/names.ts";
import type { LoadBalancer } from "../../hetzner/wire.ts";
import { keyOf } from "../../runtime/index.ts";
import type { Options } from "./annotations.ts";
import type { ServiceScope } from "./scope.ts";
import { FINALIZER, holdsFinalizer, type Ingress, ingressOf, type Service, services } from "./services.ts";

export function ingressFor(balancer: LoadBalancer, options: Options): Ingress[] {
  if (options.hostname) return [{ hostname: options.hostname }];
  const { enabled, ipv4, ipv6 } = balancer.public_net;
  const addresses = [
    ...(enabled ? [ipv4.ip, options["ipv6-disabled"] ? null : ipv6.ip] : []),
    ...(options["disable-private-ingress"] ? [] : balancer.private_net.map(({ ip }) => ip)),
  ];
  // With VIP, kube-proxy sends Pods straight to the backends, which would miss the PROXY header that they expect.
  const proxied = options["uses-proxyprotocol"] ?? balancer.services.some((service) => service.proxyprotocol);
  return addresses.flatMap((ip) => (ip ? { ip, ipMode: proxied ? "Proxy" : "VIP" } : []));
}

/** Resolves to whether the status changed. */
export async function publish(scope: ServiceScope, ingress: Ingress[]): Promise<boolean> {
  if (isDeepStrictEqual(ingressOf(scope.service), ingress)) return false;
  await patchService(scope, { uid: scope.uid }, { loadBalancer: { ingress } });
  return true;
}

export async function addFinalizer(scope: ServiceScope): Promise<void> {
  const { finalizers = [], resourceVersion } = scope.service.metadata;
  if (!holdsFinalizer(scope.service))
    await patchService(scope, { resourceVersion, finalizers: [...finalizers, FINALIZER] });
}

/** Removes the finalizer, the intents and the addresses. */
export async function letGo(scope: ServiceScope): Promise<void> {
  const { finalizers = [], resourceVersion } = scope.service.metadata;
  const others = finalizers.filter((finalizer) => finalizer !== FINALIZER);
  const state = Object.keys(scope.service.metadata.annotations ?? {}).filter((key) =>
    key.startsWith(STATE_ANNOTATION_PREFIX),
  );
  const annotations = Object.fromEntries(state.map((key) => [key, null]));
  await patchService(scope, { resourceVersion, finalizers: others, annotations }, { loadBalancer: { ingress: null } });
}

/** Metadata goes through the status too, as HCCM's permissions allow nothing else. */
export function patchService(scope: ServiceScope, metadata: object, status?: object): Promise<Service> {
  const { service, kube, call } = scope;
  const options = { subresource: "status", signal: call.signal };
  return scope.services.track(
    keyOf(service),
    kube.mergePatch(services, service.metadata, { metadata, status }, options),
  );
}
