import type { Static } from "typebox";
import { choice, list, object, optional, text } from "../schema.ts";
import { resourceRef } from "./common.ts";

const cidr = text("A CIDR, such as 203.0.113.0/24 or ::/0.");

const rule = object("Traffic to let through.", {
  description: optional(text("A note, shown in Hetzner's console.", { maxLength: 255 })),
  direction: choice("Inbound or outbound. The first out rule blocks all other outbound traffic.", ["in", "out"], {
    default: "in",
  }),
  protocol: choice("IP protocol.", ["tcp", "udp", "icmp", "esp", "gre"]),
  port: optional(text('A port or range in quotes, such as "80" or "1024-5000". Only for tcp and udp.')),
  sourceIPs: optional(list("Who may connect. For direction in.", cidr)),
  destinationIPs: optional(list("What may be reached. For direction out.", cidr)),
});
export type FirewallRule = Static<typeof rule>;

const roleFirewalls = {
  rules: optional(list("Rules of a firewall that caphz keeps. [] drops all inbound traffic; absent means none.", rule)),
  existing: optional(list("Firewalls of yours to apply as well.", resourceRef("A firewall."))),
};

export const firewallsSpec = object("Firewalls on the servers' public interfaces, in force from first boot.", {
  controlPlane: optional(object("Firewalls of control planes.", roleFirewalls)),
  workers: optional(object("Firewalls of workers.", roleFirewalls)),
});
export type FirewallsSpec = Static<typeof firewallsSpec>;
export type FirewallRole = keyof FirewallsSpec;
export type RoleFirewalls = NonNullable<FirewallsSpec[FirewallRole]>;
