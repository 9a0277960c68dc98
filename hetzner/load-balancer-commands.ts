/** The single actions on a load balancer, each with the result that is expected of it. */
import type { LoadBalancer, LoadBalancerService, LoadBalancerTarget } from "./wire.ts";

export type WantedTarget = Pick<LoadBalancerTarget, "type" | "server" | "ip" | "label_selector" | "use_private_ip">;

/** The arguments of `Collection.act`. */
export interface LoadBalancerChange {
  readonly command: string;
  readonly body: object;
  /** Absent where only Hetzner knows the result. */
  readonly expect?: (balancer: LoadBalancer) => LoadBalancer;
  /** The target that is added or removed. */
  readonly target?: WantedTarget;
  /** The error codes which say that the change has been made already. */
  readonly doneCodes?: readonly string[];
  /** Puts back what the change took away. */
  readonly undo?: LoadBalancerChange;
}

export function targetKey(target: WantedTarget): string {
  return `${target.type} ${target.server?.id ?? target.ip?.ip ?? target.label_selector?.selector}`;
}

export function addTarget(wanted: WantedTarget): LoadBalancerChange {
  const target = { ...identityOf(wanted), ...(wanted.type !== "ip" && { use_private_ip: wanted.use_private_ip }) };
  const expect = (now: LoadBalancer): LoadBalancer => ({ ...now, targets: [...without(now, target), target] });
  return { command: "add_target", body: target, expect, target, doneCodes: ["target_already_defined"] };
}

export function removeTarget(present: WantedTarget): LoadBalancerChange {
  const target = identityOf(present);
  const expect = (now: LoadBalancer): LoadBalancer => ({ ...now, targets: without(now, target) });
  // A deleted server leaves its load balancers by itself, and Hetzner then calls its removal invalid.
  const doneCodes = ["load_balancer_target_not_found", "invalid_input", "not_found"];
  return { command: "remove_target", body: target, expect, target, doneCodes, undo: addTarget(present) };
}

export function setService(command: "add_service" | "update_service", body: LoadBalancerService): LoadBalancerChange {
  return { command, body, expect: (now) => ({ ...now, services: [...otherServices(now, body), body] }) };
}

export function deleteService(present: LoadBalancerService): LoadBalancerChange {
  return {
    command: "delete_service",
    body: { listen_port: present.listen_port },
    expect: (now) => ({ ...now, services: otherServices(now, present) }),
    doneCodes: ["not_found"],
    undo: setService("add_service", present),
  };
}

export function attach(network: number, ip?: string, ipRange?: string): LoadBalancerChange {
  return { command: "attach_to_network", body: { network, ip, ip_range: ipRange } };
}

export function detach({ network, ip }: LoadBalancer["private_net"][number]): LoadBalancerChange {
  return {
    command: "detach_from_network",
    body: { network },
    expect: (now) => ({ ...now, private_net: now.private_net.filter((each) => each.network !== network) }),
    undo: attach(network, ip),
  };
}

export function setPublicInterface(enabled: boolean): LoadBalancerChange {
  // A load balancer that never had the interface may only now get its addresses.
  if (enabled) return { command: "enable_public_interface", body: {} };
  const expect = (now: LoadBalancer): LoadBalancer => ({ ...now, public_net: { ...now.public_net, enabled } });
  return { command: "disable_public_interface", body: {}, expect };
}

export function setAlgorithm(type: string): LoadBalancerChange {
  return { command: "change_algorithm", body: { type }, expect: (now) => ({ ...now, algorithm: { type } }) };
}

export function setReverseDNS(family: "ipv4" | "ipv6", ip: string, name: string): LoadBalancerChange {
  const body = { ip, dns_ptr: name };
  const expect = (now: LoadBalancer): LoadBalancer => ({ ...now, public_net: { ...now.public_net, [family]: body } });
  return { command: "change_dns_ptr", body, expect };
}

function identityOf({ type, server, ip, label_selector }: WantedTarget): WantedTarget {
  return {
    type,
    ...(type === "server" && server && { server: { id: server.id } }),
    ...(type === "ip" && ip && { ip }),
    ...(type === "label_selector" && label_selector && { label_selector }),
  };
}

function without(balancer: LoadBalancer, target: WantedTarget): LoadBalancerTarget[] {
  return balancer.targets.filter((each) => targetKey(each) !== targetKey(target));
}

function otherServices(balancer: LoadBalancer, { listen_port }: LoadBalancerService): LoadBalancerService[] {
  return balancer.services.filter((service) => service.listen_port !== listen_port);
}
