import { formatRange, hasHostBits, parseRange, within } from "../../lib/ip-range.ts";
import { type Finding, forEachItem, quote, refuse, under, warn } from "../finding.ts";
import type { FirewallRule, FirewallsSpec } from "../v1beta2/index.ts";
import { checkRef } from "./shared.ts";

/** Hetzner's limit for one rule. It also bounds the pairwise search for overlaps. */
const MAX_CIDRS = 100;

export function* checkFirewalls(firewalls: FirewallsSpec | undefined): Generator<Finding> {
  for (const role of ["controlPlane", "workers"] as const) {
    yield* forEachItem(`${role}.rules`, firewalls?.[role]?.rules, checkRule);
    yield* forEachItem(`${role}.existing`, firewalls?.[role]?.existing, checkRef);
  }
}

export function admitsTcpPort(rule: FirewallRule, port: number): boolean {
  const ports = parsePorts(rule.port);
  return rule.direction === "in" && rule.protocol === "tcp" && !!ports && ports.first <= port && port <= ports.last;
}

function parsePorts(text = ""): { first: number; last: number } | undefined {
  const [, from, to = from] = /^([1-9]\d*)(?:-([1-9]\d*))?$/.exec(text) ?? [];
  const [first, last] = [Number(from), Number(to)];
  return first <= last && last <= 65535 ? { first, last } : undefined;
}

function* checkRule(rule: FirewallRule): Generator<Finding> {
  if (rule.protocol !== "tcp" && rule.protocol !== "udp") {
    if (rule.port !== undefined) yield refuse("port", `${rule.protocol} has no ports`, "Remove it");
  } else if (!parsePorts(rule.port)) {
    const message =
      rule.port === undefined ? `is needed for ${rule.protocol}` : `${quote(rule.port)} is not a port or range`;
    yield refuse("port", message, 'Write a port such as "443", or a rising range within "1-65535"');
  }

  const [used, unused] =
    rule.direction === "in" ? (["sourceIPs", "destinationIPs"] as const) : (["destinationIPs", "sourceIPs"] as const);
  if (rule[unused]?.length) yield refuse(unused, `does not apply to direction ${rule.direction}`, `Use ${used}`);
  const cidrs = rule[used] ?? [];
  if (cidrs.length === 0) {
    yield refuse(used, `is needed for direction ${rule.direction}`, "List CIDRs; 0.0.0.0/0 and ::/0 mean everyone");
  }
  yield* forEachItem(used, cidrs, checkCidr);
  yield* under(used, checkOverlaps(cidrs));
}

function* checkCidr(text: string): Generator<Finding> {
  const cidr = parseRange(text);
  if (!cidr)
    yield refuse("", `${quote(text)} is not a CIDR`, "Write an address and a prefix length, such as 203.0.113.7/32");
  else if (hasHostBits(text)) yield refuse("", `${quote(text)} has host bits set`, `Write ${formatRange(cidr)}`);
}

function* checkOverlaps(texts: readonly string[]): Generator<Finding> {
  if (texts.length > MAX_CIDRS) {
    yield warn("", `has more than the ${MAX_CIDRS} CIDRs that Hetzner allows in a rule`, "Split the rule");
    return;
  }
  const cidrs = texts.map(parseRange);
  for (const [index, cidr] of cidrs.entries()) {
    const covering = cidrs.findIndex((other, at) => within(cidr, other) && (at < index || !within(other, cidr)));
    if (covering >= 0)
      yield warn("", `${quote(texts[index])} overlaps ${quote(texts[covering])}`, "Remove one of them");
  }
}
