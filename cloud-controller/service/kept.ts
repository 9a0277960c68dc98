/** What stands in for an annotation whose value is bad, so that what it governs stays as it is. */
import { isIPv6 } from "node:net";
import type { LoadBalancer } from "../../hetzner/wire.ts";
import { isPrivate, parseAddress } from "../../lib/ip-range.ts";
import { type Annotation, ANNOTATIONS, type Options } from "./annotations.ts";
import type { PlanScope } from "./scope.ts";
import { ingressOf } from "./services.ts";
import { noteOf } from "./state.ts";

/** An annotation that is not listed needs no stand-in: its absence means "as it is". */
export function withKeptValues(scope: PlanScope, balancer: LoadBalancer): Options {
  if (scope.bad.size === 0) return scope.options;
  const ingress = ingressOf(scope.service);
  const addresses = ingress.flatMap(({ ip }) => ip ?? []);
  const { services, private_net: attachments, public_net: net } = balancer;
  const kept: Options = {
    hostname: ingress[0]?.hostname,
    "ipv6-disabled": net.enabled && addresses.length > 0 && !addresses.some((ip) => isIPv6(ip)),
    "disable-private-ingress": !attachments.some(({ ip }) => addresses.includes(ip)),
    "use-private-ip": lastPath(scope, balancer),
    "node-selector": lastSelector(scope),
    protocol: presentProtocol(balancer),
    "uses-proxyprotocol": services[0]?.proxyprotocol,
    "http-redirect-http": services.some(({ http }) => http?.redirect_http),
  };
  return { ...scope.options, ...Object.fromEntries([...scope.bad].map((name: Annotation) => [name, kept[name]])) };
}

/** A load balancer stays private when its annotation is removed, and so does one that replaces it. */
export function withKeptPrivacy({ service, options }: PlanScope): Options {
  const ingress = ingressOf(service);
  const wasPrivate = ingress.length > 0 && ingress.every(({ ip = "" }) => isPrivate(parseAddress(ip)));
  return wasPrivate ? { ...options, "disable-public-network": options["disable-public-network"] ?? true } : options;
}

export function presentProtocol({ services }: Pick<LoadBalancer, "services">): Options["protocol"] {
  return ANNOTATIONS.protocol.read(services[0]?.protocol ?? "tcp");
}

/** Targets come and go with the Nodes and cannot tell what chose them, so that is noted on the Service. */
export function lastSelector(scope: PlanScope): Options["node-selector"] {
  return ANNOTATIONS["node-selector"].read(noteOf(scope, "last-node-selector") ?? "");
}

export function lastPath(scope: PlanScope, { targets }: LoadBalancer): boolean | undefined {
  const noted = ANNOTATIONS["use-private-ip"].read(noteOf(scope, "last-use-private-ip") ?? "");
  const servers = targets.filter(({ server }) => server);
  const allPrivate = servers.length > 0 && servers.every((target) => target.use_private_ip);
  return noted ?? (allPrivate || scope.settings.defaults["use-private-ip"]);
}
