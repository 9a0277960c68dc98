import { isDeepStrictEqual } from "node:util";
import { isPrivate, parseAddress } from "../lib/ip-range.ts";
import { isRecord } from "../lib/json.ts";
import type { HealthCheck, LoadBalancer, LoadBalancerService, LoadBalancerTarget } from "./wire.ts";

type Loose<T> = { readonly [Key in keyof T]?: T[Key] | undefined };

/** A field that is absent keeps its present value, or gets Hetzner's default on a new service. */
export interface WantedService {
  readonly listen_port: number;
  readonly destination_port: number;
  readonly protocol: string;
  readonly proxyprotocol?: boolean | undefined;
  readonly health_check?:
    | Loose<Omit<HealthCheck, "http"> & { http: Loose<NonNullable<HealthCheck["http"]>> }>
    | undefined;
  readonly http?: Loose<NonNullable<LoadBalancerService["http"]>> | undefined;
}

export type WantedTarget = Pick<LoadBalancerTarget, "type" | "server" | "ip" | "label_selector" | "use_private_ip">;

/** What is absent is not compared. */
export type WantedLoadBalancer = Loose<{
  type: string;
  algorithm: string;
  services: readonly WantedService[];
  /** Spares a service that `services` lacks. Without it they all go. */
  keepService: (service: LoadBalancerService) => boolean;
  targets: readonly WantedTarget[];
  /** Spares a target that `targets` lacks. Without it they all go. */
  keepTarget: (target: LoadBalancerTarget) => boolean;
  /** The only network to be in, or null for none. `ipRange` applies when it is joined. */
  network: { readonly id: number; readonly ip?: string | undefined; readonly ipRange?: string | undefined } | null;
  publicInterface: boolean;
  reverseDNS: Loose<{ ipv4: string; ipv6: string }>;
}>;

/** The arguments of `Collection.act`. */
export interface LoadBalancerChange {
  readonly command: string;
  readonly body: object;
  /** Absent where only Hetzner knows the result. */
  readonly expect?: (balancer: LoadBalancer) => LoadBalancer;
  /** The target that is added or removed. */
  readonly target?: WantedTarget;
}

const DEFAULT_HTTP: NonNullable<LoadBalancerService["http"]> = {
  cookie_name: "HCLBSTICKY",
  cookie_lifetime: 300,
  timeout_idle: 50,
  sticky_sessions: false,
  redirect_http: false,
};

/** The actions that make `balancer` what is wanted, in an order that Hetzner accepts and that keeps traffic flowing. */
export function loadBalancerChanges(balancer: LoadBalancer, wanted: WantedLoadBalancer): LoadBalancerChange[] {
  const moving = balancer.private_net.some((attachment) => !staysIn(attachment, wanted));
  const isPublic = wanted.publicInterface ?? balancer.public_net.enabled;
  // Hetzner detaches only a load balancer that has a public interface and no private targets.
  const opening = !balancer.public_net.enabled && (isPublic || moving);
  const evicted = moving ? balancer.targets.filter(isPrivateTarget) : [];
  const remaining = balancer.targets.filter((target) => !evicted.includes(target));
  const targets = targetChanges({ ...balancer, targets: remaining }, wanted);
  const services = serviceChanges(balancer, wanted);
  const resizing = wanted.type !== undefined && wanted.type !== balancer.load_balancer_type.name;
  return [
    ...(opening ? [setPublicInterface(true)] : []),
    ...evicted.map(removeTarget),
    ...networkChanges(balancer, wanted),
    ...targets.early,
    ...services.early,
    // A smaller type needs the removals first, and the additions may need a larger one.
    ...(resizing ? [{ command: "change_type", body: { load_balancer_type: wanted.type } }] : []),
    ...services.late,
    ...targets.late,
    ...(!isPublic && (opening || balancer.public_net.enabled) ? [setPublicInterface(false)] : []),
    ...algorithmChanges(balancer, wanted),
    ...reverseDNSChanges(balancer, wanted),
  ];
}

/** A whole service as requests need it: `wanted`, filled up from `present` or with Hetzner's defaults. */
export function completeService(wanted: WantedService, present?: LoadBalancerService): LoadBalancerService {
  const { listen_port, destination_port, protocol } = wanted;
  const plainCheck = { protocol: "tcp", port: destination_port, interval: 15, timeout: 10, retries: 3 };
  const { http: presentProbe, ...presentCheck }: HealthCheck = present?.health_check ?? plainCheck;
  const { http: wantedProbe, ...wantedCheck } = wanted.health_check ?? {};
  const check = overlay(presentCheck, wantedCheck);
  const probe = overlay(presentProbe ?? { domain: null, path: "/" }, wantedProbe);
  const http = overlay(present?.http ?? DEFAULT_HTTP, wanted.http);
  const { certificates: _certificates, redirect_http: _redirect, ...plainHTTP } = http;
  const withoutTLS = present?.protocol === "https" ? { ...http, certificates: [], redirect_http: false } : plainHTTP;
  return {
    listen_port,
    destination_port,
    protocol,
    proxyprotocol: wanted.proxyprotocol ?? present?.proxyprotocol ?? false,
    health_check: check.protocol === "tcp" ? check : { ...check, http: probe },
    ...(protocol === "http" && { http: withoutTLS }),
    ...(protocol === "https" && { http }),
  };
}

export function targetKey(target: WantedTarget): string {
  return `${target.type} ${target.server?.id ?? target.ip?.ip ?? target.label_selector?.selector}`;
}

/** How many of its type's places a target takes. */
export function placesTaken(target: LoadBalancerTarget): number {
  return target.type === "label_selector" ? (target.targets?.length ?? 0) : 1;
}

function overlay<T extends object>(base: T, changes: Loose<T> = {}): T {
  return { ...base, ...Object.fromEntries(Object.entries(changes).filter(([, value]) => value !== undefined)) };
}

/** Whether `present` holds every field that `wanted` has. The order of lists means nothing to Hetzner. */
function satisfies(present: unknown, wanted: unknown): boolean {
  if (wanted === undefined) return true;
  if (Array.isArray(wanted)) return isDeepStrictEqual(new Set(wanted), new Set([present ?? []].flat()));
  if (!isRecord(wanted)) return (present ?? null) === wanted || (present === undefined && wanted === false);
  return Object.entries(wanted).every(([key, value]) => satisfies(isRecord(present) ? present[key] : undefined, value));
}

interface Phases {
  early: LoadBalancerChange[];
  late: LoadBalancerChange[];
}

function serviceChanges({ services }: LoadBalancer, wanted: WantedLoadBalancer): Phases {
  if (!wanted.services) return { early: [], late: [] };
  const ports = new Set(wanted.services.map((service) => service.listen_port));
  const surplus = services.filter((service) => !ports.has(service.listen_port) && !wanted.keepService?.(service));
  const updates: LoadBalancerChange[] = [];
  const additions: LoadBalancerChange[] = [];
  for (const service of wanted.services) {
    const present = services.find((each) => each.listen_port === service.listen_port);
    const whole = completeService(service, present);
    if (!present) additions.push(setService("add_service", whole, whole));
    else if (!satisfies(present, whole)) updates.push(setService("update_service", whole, whole));
  }
  const early = surplus.map(({ listen_port }) => setService("delete_service", { listen_port }));
  return { early, late: [...updates, ...additions] };
}

function setService(command: string, body: { listen_port: number }, result?: LoadBalancerService): LoadBalancerChange {
  const expect = (balancer: LoadBalancer): LoadBalancer => {
    const others = balancer.services.filter((service) => service.listen_port !== body.listen_port);
    return { ...balancer, services: result ? [...others, result] : others };
  };
  return { command, body, expect };
}

/** New targets come before old ones go, as far as there is room, and those that change their path do so one by one. */
function targetChanges(balancer: LoadBalancer, wanted: WantedLoadBalancer): Phases {
  if (!wanted.targets) return { early: [], late: [] };
  const present = new Map(balancer.targets.map((target) => [targetKey(target), target]));
  const keys = new Set(wanted.targets.map(targetKey));
  const surplus = balancer.targets.filter((target) => !keys.has(targetKey(target)) && !wanted.keepTarget?.(target));
  const missing = wanted.targets.filter((target) => !present.has(targetKey(target)));
  const rerouted = wanted.targets.filter((target) => {
    const old = present.get(targetKey(target));
    return old && !satisfies(old.use_private_ip, target.use_private_ip);
  });
  const taken = balancer.targets.reduce((sum, target) => sum + placesTaken(target), 0);
  const room = Math.max(0, balancer.load_balancer_type.max_targets - taken);
  return {
    early: [
      ...missing.slice(0, room).map(addTarget),
      ...surplus.map(removeTarget),
      ...rerouted.flatMap((target) => [removeTarget(target), addTarget(target)]),
    ],
    late: missing.slice(room).map(addTarget),
  };
}

function without(balancer: LoadBalancer, target: WantedTarget): LoadBalancerTarget[] {
  return balancer.targets.filter((each) => targetKey(each) !== targetKey(target));
}

function addTarget(target: WantedTarget): LoadBalancerChange {
  const expect = (now: LoadBalancer): LoadBalancer => ({ ...now, targets: [...without(now, target), target] });
  return { command: "add_target", body: target, expect, target };
}

function removeTarget({ type, server, ip, label_selector }: WantedTarget): LoadBalancerChange {
  const target = {
    type,
    ...(type === "server" && server && { server: { id: server.id } }),
    ...(type === "ip" && ip && { ip }),
    ...(type === "label_selector" && label_selector && { label_selector }),
  };
  const expect = (now: LoadBalancer): LoadBalancer => ({ ...now, targets: without(now, target) });
  return { command: "remove_target", body: target, expect, target };
}

function isPrivateTarget({ ip, use_private_ip }: LoadBalancerTarget): boolean {
  return ip ? isPrivate(parseAddress(ip.ip)) : use_private_ip === true;
}

function staysIn(attachment: LoadBalancer["private_net"][number], { network }: WantedLoadBalancer): boolean {
  return network === undefined || (attachment.network === network?.id && satisfies(attachment.ip, network.ip));
}

function networkChanges(balancer: LoadBalancer, wanted: WantedLoadBalancer): LoadBalancerChange[] {
  const leaving = balancer.private_net.filter((attachment) => !staysIn(attachment, wanted));
  const detachments = leaving.map(({ network }): LoadBalancerChange => ({
    command: "detach_from_network",
    body: { network },
    expect: (now) => ({ ...now, private_net: now.private_net.filter((each) => each.network !== network) }),
  }));
  if (!wanted.network || leaving.length < balancer.private_net.length) return detachments;
  const { id, ip, ipRange } = wanted.network;
  return [...detachments, { command: "attach_to_network", body: { network: id, ip, ip_range: ipRange } }];
}

function setPublicInterface(enabled: boolean): LoadBalancerChange {
  // A load balancer that never had the interface may only now get its addresses.
  if (enabled) return { command: "enable_public_interface", body: {} };
  const expect = (now: LoadBalancer): LoadBalancer => ({ ...now, public_net: { ...now.public_net, enabled } });
  return { command: "disable_public_interface", body: {}, expect };
}

function algorithmChanges(balancer: LoadBalancer, { algorithm: type }: WantedLoadBalancer): LoadBalancerChange[] {
  if (type === undefined || type === balancer.algorithm.type) return [];
  return [{ command: "change_algorithm", body: { type }, expect: (now) => ({ ...now, algorithm: { type } }) }];
}

function reverseDNSChanges(balancer: LoadBalancer, { reverseDNS = {} }: WantedLoadBalancer): LoadBalancerChange[] {
  return (["ipv4", "ipv6"] as const).flatMap((family): LoadBalancerChange[] => {
    const { ip, dns_ptr: present } = balancer.public_net[family];
    const name = reverseDNS[family];
    if (!ip || name === undefined || name === present) return [];
    const body = { ip, dns_ptr: name };
    const expect = (now: LoadBalancer): LoadBalancer => ({ ...now, public_net: { ...now.public_net, [family]: body } });
    return [{ command: "change_dns_ptr", body, expect }];
  });
}

export function certificatesOf(balancer: LoadBalancer | undefined): number[] {
  return balancer?.services.flatMap(({ http }) => http?.certificates ?? []) ?? [];
}
