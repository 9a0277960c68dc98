import { type Static, Type } from "typebox";
import { bodyParser, Flag, ID } from "../body.ts";
import { ApiError, invalid, requireWithin } from "../errors.ts";
import type { LoadBalancerRecord, ProjectState } from "../state.ts";
import type { HealthCheck, Service, ServiceHttp } from "../wire.ts";
import { type Change, referenced } from "./resource.ts";

const Port = Type.Integer({ minimum: 1, maximum: 65_535 });

const HealthCheckBody = Type.Partial(
  Type.Object({
    protocol: Type.Enum(["tcp", "http"]),
    port: Port,
    interval: Type.Integer({ minimum: 3, maximum: 60 }),
    timeout: Type.Integer({ minimum: 1, maximum: 60 }),
    retries: Type.Integer({ minimum: 1, maximum: 5 }),
    http: Type.Partial(
      Type.Object({
        domain: Type.Union([Type.String({ maxLength: 128 }), Type.Null()]),
        path: Type.String({ maxLength: 256, pattern: "^/\\S*$" }),
        response: Type.String({ maxLength: 256 }),
        status_codes: Type.Array(Type.String({ pattern: "^[\\d?*]{1,3}$" }), { maxItems: 20 }),
        tls: Type.Boolean(),
      }),
    ),
  }),
);

const HttpBody = Type.Partial(
  Type.Object({
    cookie_name: Type.String({ minLength: 1, maxLength: 100 }),
    cookie_lifetime: Type.Integer({ minimum: 30, maximum: 86_400 }),
    timeout_idle: Type.Integer({ minimum: 30, maximum: 300 }),
    certificates: Type.Array(ID),
    redirect_http: Type.Boolean(),
    sticky_sessions: Type.Boolean(),
  }),
);

export const ServiceBody = Type.Object({
  protocol: Type.Optional(Type.Enum(["tcp", "http", "https"])),
  listen_port: Type.Optional(Port),
  destination_port: Type.Optional(Port),
  proxyprotocol: Flag,
  health_check: Type.Optional(HealthCheckBody),
  http: Type.Optional(HttpBody),
});
type Body = Static<typeof ServiceBody>;

const parseService = bodyParser(ServiceBody.properties);
const parsePort = bodyParser({ listen_port: Port });

const defaultHttp: ServiceHttp = {
  cookie_name: "HCLBSTICKY",
  cookie_lifetime: 300,
  timeout_idle: 50,
  certificates: [],
  redirect_http: false,
  sticky_sessions: false,
};

/** Takes from `changes` only the keys that `base` has, so that unknown request fields are not stored. */
function merge<T extends object>(base: T, changes: Partial<T> = {}): T {
  return { ...base, ...Object.fromEntries(Object.entries(changes).filter(([key]) => key in base)) };
}

function mergeHealthCheck({ http: oldHttp, ...old }: HealthCheck, body: Body["health_check"] = {}): HealthCheck {
  const check = merge(old, body);
  if (check.timeout > check.interval) throw invalid("health_check", "timeout must not exceed interval");
  if (check.protocol === "tcp") return check;
  const defaults = { domain: null, path: "/", response: "", status_codes: ["2??", "3??"], tls: false };
  return { ...check, http: merge(oldHttp ?? defaults, body.http) };
}

function mergeService(project: ProjectState, { http: oldHttp, health_check, ...old }: Service, body: Body): Service {
  const service = { ...merge(old, body), health_check: mergeHealthCheck(health_check, body.health_check) };
  if (service.protocol === "tcp") return service;
  const http = merge(oldHttp ?? defaultHttp, body.http);
  if (service.protocol === "http") {
    if (body.http?.certificates?.length || body.http?.redirect_http)
      throw invalid("http", "certificates and redirect_http need https");
    return { ...service, http: { ...http, certificates: [], redirect_http: false } };
  }
  if (http.certificates.length === 0) throw invalid("http.certificates", "https needs a certificate");
  for (const id of http.certificates) referenced(project.certificates, "http.certificates", id);
  return { ...service, http };
}

export function certificateCount(services: Service[]): number {
  return new Set(services.flatMap(({ http }) => http?.certificates ?? [])).size;
}

function checkTogether(
  { load_balancer_type: type }: LoadBalancerRecord,
  services: Service[],
  clashStatus: number,
): Service[] {
  const ports = services.flatMap(({ listen_port, http }) => (http?.redirect_http ? [listen_port, 80] : [listen_port]));
  if (new Set(ports).size < ports.length) {
    throw new ApiError("source_port_already_used", "the listen port is already in use", { status: clashStatus });
  }
  requireWithin("load_balancer_service_limit", services.length, type.max_services);
  requireWithin("load_balancer_certificate_limit", certificateCount(services), type.max_assigned_certificates);
  return services;
}

/** The load balancer's services with one more. */
export function withService(project: ProjectState, balancer: LoadBalancerRecord, body: Body): Service[] {
  const { protocol } = body;
  if (!protocol) throw invalid("protocol", "is required");
  const listen_port = body.listen_port ?? { http: 80, https: 443, tcp: undefined }[protocol];
  const destination_port = body.destination_port ?? (protocol === "tcp" ? undefined : 80);
  if (!listen_port || !destination_port) throw invalid("listen_port", "tcp needs listen_port and destination_port");
  const health_check: HealthCheck = {
    protocol: protocol === "tcp" ? "tcp" : "http",
    port: destination_port,
    interval: 15,
    timeout: 10,
    retries: 3,
  };
  const service = mergeService(
    project,
    { protocol, listen_port, destination_port, proxyprotocol: false, health_check },
    body,
  );
  return checkTogether(balancer, [...balancer.services, service], 412);
}

function serviceOn(balancer: LoadBalancerRecord, body: unknown): Service {
  const { listen_port } = parsePort(body);
  const service = balancer.services.find((each) => each.listen_port === listen_port);
  if (!service) throw new ApiError("not_found", `no service listens on port ${listen_port}`);
  return service;
}

export const serviceChanges: Record<string, Change<LoadBalancerRecord>> = {
  add_service: (balancer, { project, body }) => {
    const services = withService(project, balancer, parseService(body));
    return () => (balancer.services = services);
  },
  update_service: (balancer, { project, body }) => {
    const old = serviceOn(balancer, body);
    const updated = mergeService(project, old, parseService(body));
    const services = checkTogether(balancer, balancer.services.with(balancer.services.indexOf(old), updated), 422);
    return () => (balancer.services = services);
  },
  delete_service: (balancer, { body }) => {
    const service = serviceOn(balancer, body);
    return () => (balancer.services = balancer.services.filter((each) => each !== service));
  },
};
