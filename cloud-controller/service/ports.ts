import type { WantedService } from "../../hetzner/load-balancer-changes.ts";
import type { LoadBalancerService } from "../../hetzner/wire.ts";
import type { Options } from "./annotations.ts";
import type { Service, ServicePort } from "./services.ts";

/** Where kube-proxy says whether the Node has a Pod of the Service. */
const LOCAL_HEALTH_PATH = "/healthz";

/** Why a port cannot be forwarded. */
export function portProblem({ port, protocol = "TCP", nodePort }: ServicePort): string | undefined {
  if (protocol !== "TCP") return `Port ${port} is left out: Hetzner load balancers do not forward ${protocol}.`;
  if (!nodePort)
    return `Port ${port} is left out: it has no node port. Set spec.allocateLoadBalancerNodePorts to true.`;
  return undefined;
}

/** One Hetzner service for each port. `certificates` is absent where those of `present` stay. */
export function wantedServices(
  service: Service,
  options: Options,
  present: readonly LoadBalancerService[] = [],
  certificates?: readonly number[],
): WantedService[] {
  const protocol = options.protocol ?? "tcp";
  const usable = (service.spec.ports ?? []).filter((port) => !portProblem(port));
  const secure = usable.filter(({ port }) => port !== 80);
  // The redirect listens on port 80, so only one service can have it, and it stands in for the Service's own port 80.
  const redirects = protocol === "https" && options["http-redirect-http"];
  const redirected = redirects ? (secure.find(({ port }) => port === 443) ?? secure[0]) : undefined;
  const decided = options["http-redirect-http"] !== undefined || secure.length < usable.length;
  return (redirected ? secure : usable).map(({ port, nodePort = 0 }) => ({
    protocol,
    listen_port: port,
    destination_port: nodePort,
    proxyprotocol: options["uses-proxyprotocol"],
    health_check: healthCheck(
      service,
      options,
      nodePort,
      present.find((each) => each.listen_port === port),
    ),
    http: {
      sticky_sessions: options["http-sticky-sessions"],
      cookie_name: options["http-cookie-name"],
      cookie_lifetime: options["http-cookie-lifetime"],
      timeout_idle: options["http-timeout-idle"],
      redirect_http: decided ? port === redirected?.port : undefined,
      certificates,
    },
  }));
}

function healthCheck(
  { spec }: Service,
  options: Options,
  nodePort: number,
  present: LoadBalancerService | undefined,
): WantedService["health_check"] {
  const { "health-check-protocol": named, "health-check-port": port } = options;
  const timing = {
    interval: options["health-check-interval"],
    timeout: options["health-check-timeout"],
    retries: options["health-check-retries"],
  };
  const http = {
    domain: options["health-check-http-domain"],
    path: options["health-check-http-path"],
    status_codes: options["http-status-codes"],
    tls: options["health-check-http-validate-certificate"],
  };
  const anySet = (...values: unknown[]): boolean => values.some((value) => value !== undefined);
  const overHTTP = anySet(named, port, ...Object.values(timing)) && (named ?? options.protocol ?? "tcp") !== "tcp";
  const chosen = anySet(named, port) || (overHTTP && anySet(...Object.values(http)));

  // Hetzner does not say whether probes carry the PROXY header, which kube-proxy would refuse on every Node.
  const proxied = options["uses-proxyprotocol"] ?? present?.proxyprotocol;
  if (!chosen && !proxied && spec.externalTrafficPolicy === "Local" && spec.healthCheckNodePort) {
    const probe = { domain: null, path: LOCAL_HEALTH_PATH, status_codes: ["2??", "3??"], tls: false };
    return { ...timing, protocol: "http", port: spec.healthCheckNodePort, http: probe };
  }
  const check = { ...timing, port: port ?? nodePort };
  if (!overHTTP) return { ...check, protocol: "tcp" };
  const wasLocal = present?.health_check.http?.path === LOCAL_HEALTH_PATH && present.health_check.port !== check.port;
  // The API knows no https check, only an http one with TLS. Behind an https service the Nodes speak plain HTTP.
  const tls = named ? named === "https" || (http.tls ?? false) : http.tls;
  return { ...check, protocol: "http", http: { ...http, tls, path: http.path ?? (wasLocal ? "/" : undefined) } };
}
