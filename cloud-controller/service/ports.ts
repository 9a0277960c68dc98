import type { WantedService } from "../../hetzner/load-balancer-changes.ts";
import type { LoadBalancerService, LoadBalancerType } from "../../hetzner/wire.ts";
import type { Options } from "./annotations.ts";
import { presentProtocol } from "./kept.ts";
import type { PlanScope } from "./scope.ts";
import type { Service, ServicePort } from "./services.ts";

/** Where kube-proxy says whether the Node has a Pod of the Service. */
const LOCAL_HEALTH_PATH = "/healthz";
const FIRST_NODE_PORT = 30_000;

/** Why a port cannot be forwarded. */
export function portProblem({ port, protocol = "TCP", nodePort }: ServicePort): string | undefined {
  if (protocol !== "TCP") return `Port ${port} is left out: Hetzner load balancers do not forward ${protocol}.`;
  if (!nodePort)
    return `Port ${port} is left out: it has no node port. Set spec.allocateLoadBalancerNodePorts to true.`;
  return undefined;
}

/** The ports that get a Hetzner service, and the one among them that port 80 redirects to. */
export function forwardedPorts(service: Service, options: Options): (ServicePort & { redirects?: boolean })[] {
  const usable = (service.spec.ports ?? []).filter((port) => !portProblem(port));
  const secure = usable.filter(({ port }) => port !== 80);
  // The redirect listens on port 80, so only one service can have it, and it stands in for the Service's own port 80.
  const redirects = options.protocol === "https" && options["http-redirect-http"];
  const redirected = redirects ? (secure.find(({ port }) => port === 443) ?? secure[0]) : undefined;
  const decided = options["http-redirect-http"] !== undefined || secure.length < usable.length;
  return (redirected ? secure : usable).map((port) => (decided ? { ...port, redirects: port === redirected } : port));
}

/**
 * The services as far as they can be had. Without `certificates`, those in use stay. If there are none either, the
 * present ports keep their protocol, and a port that is meant for TLS is not opened without it.
 */
export function plannedServices(
  { service, options, bad }: PlanScope,
  type: LoadBalancerType,
  present: readonly LoadBalancerService[] = [],
  certificates = present.find(({ http }) => http?.certificates?.length)?.http?.certificates,
): WantedService[] {
  const lacksCertificate = options.protocol === "https" && !certificates;
  const possible = lacksCertificate ? { ...options, protocol: presentProtocol({ services: present }) } : options;
  const keepChecks = [...bad].some((name) => name.startsWith("health-check-") || name === "http-status-codes");
  const wanted = wantedServices(service, possible, present, { certificates, keepChecks });
  const isPresent = ({ listen_port }: WantedService): boolean =>
    present.some((each) => each.listen_port === listen_port);
  const added = lacksCertificate ? [] : wanted.filter((each) => !isPresent(each));
  const fitting = new Set([...wanted.filter(isPresent), ...added].slice(0, type.max_services));
  return wanted.filter((each) => fitting.has(each));
}

/** One Hetzner service for each port. `keepChecks` leaves the kind of each present health check as it is. */
export function wantedServices(
  service: Service,
  options: Options,
  present: readonly LoadBalancerService[] = [],
  { certificates, keepChecks }: { certificates?: readonly number[] | undefined; keepChecks?: boolean } = {},
): WantedService[] {
  const checkOf = (port: number, nodePort: number): WantedService["health_check"] => {
    const old = present.find((each) => each.listen_port === port);
    return (
      (keepChecks && old && keptCheck(service, options, nodePort, old)) || healthCheck(service, options, nodePort, old)
    );
  };
  return forwardedPorts(service, options).map(({ port, nodePort = 0, redirects }) => ({
    protocol: options.protocol ?? "tcp",
    listen_port: port,
    destination_port: nodePort,
    proxyprotocol: options["uses-proxyprotocol"],
    health_check: checkOf(port, nodePort),
    http: {
      sticky_sessions: options["http-sticky-sessions"],
      cookie_name: options["http-cookie-name"],
      cookie_lifetime: options["http-cookie-lifetime"],
      timeout_idle: options["http-timeout-idle"],
      redirect_http: redirects,
      certificates,
    },
  }));
}

/** Which check the annotations come to. `local` is kube-proxy's, for `externalTrafficPolicy: Local`. */
export function checkKind({ spec }: Service, options: Options, wasProxied?: boolean): "tcp" | "http" | "local" {
  const { "health-check-protocol": named, "health-check-port": port } = options;
  const anySet = (...values: unknown[]): boolean => values.some((value) => value !== undefined);
  const overHTTP =
    anySet(named, port, ...Object.values(timingOf(options))) && (named ?? options.protocol ?? "tcp") !== "tcp";
  const chosen = anySet(named, port) || (overHTTP && anySet(...Object.values(probeOf(options))));
  // Hetzner does not say whether probes carry the PROXY header, which kube-proxy would refuse on every Node.
  const proxied = options["uses-proxyprotocol"] ?? wasProxied;
  if (!chosen && !proxied && spec.externalTrafficPolicy === "Local" && spec.healthCheckNodePort) return "local";
  return overHTTP ? "http" : "tcp";
}

function timingOf(options: Options): Record<"interval" | "timeout" | "retries", number | undefined> {
  return {
    interval: options["health-check-interval"],
    timeout: options["health-check-timeout"],
    retries: options["health-check-retries"],
  };
}

function probeOf(options: Options): NonNullable<NonNullable<WantedService["health_check"]>["http"]> {
  return {
    domain: options["health-check-http-domain"],
    path: options["health-check-http-path"],
    status_codes: options["http-status-codes"],
    tls: options["health-check-http-validate-certificate"],
  };
}

/** The present check, which still follows its node port. Undefined if it probes a kube-proxy port that has gone. */
function keptCheck(
  { spec }: Service,
  options: Options,
  nodePort: number,
  { health_check: check, destination_port }: LoadBalancerService,
): WantedService["health_check"] {
  if (check.port === destination_port) return { ...timingOf(options), port: nodePort };
  // Kubernetes takes the port of kube-proxy's check from the range of node ports.
  const wasLocal = check.http?.path === LOCAL_HEALTH_PATH && check.port >= FIRST_NODE_PORT;
  const hasGone = wasLocal && check.port !== spec.healthCheckNodePort && check.port !== options["health-check-port"];
  return hasGone ? undefined : timingOf(options);
}

function healthCheck(
  service: Service,
  options: Options,
  nodePort: number,
  present: LoadBalancerService | undefined,
): WantedService["health_check"] {
  const { "health-check-protocol": named, "health-check-port": port } = options;
  const [kind, timing, http] = [
    checkKind(service, options, present?.proxyprotocol),
    timingOf(options),
    probeOf(options),
  ];
  if (kind === "local") {
    const probe = { domain: null, path: LOCAL_HEALTH_PATH, status_codes: ["2??", "3??"], tls: false };
    return { ...timing, protocol: "http", port: service.spec.healthCheckNodePort, http: probe };
  }
  const check = { ...timing, port: port ?? nodePort };
  if (kind === "tcp") return { ...check, protocol: "tcp" };
  const wasLocal = present?.health_check.http?.path === LOCAL_HEALTH_PATH && present.health_check.port !== check.port;
  // The API knows no https check, only an http one with TLS. Behind an https service the Nodes speak plain HTTP.
  const tls = named ? named === "https" || (http.tls ?? false) : http.tls;
  return { ...check, protocol: "http", http: { ...http, tls, path: http.path ?? (wasLocal ? "/" : undefined) } };
}
