import ipaddr from "ipaddr.js";
import { type Static, Type } from "typebox";
import { startAction } from "../actions.ts";
import { bodyParser, ID, LabelMap, Name, Text } from "../body.ts";
import { ApiError, invalid, requireWithin } from "../errors.ts";
import { parseRange } from "../ip-range.ts";
import { hasPublicInterface, reselectAll } from "../selections.ts";
import type { Call, FirewallRecord, Reply, Routes, World } from "../state.ts";
import { firewallsOf, viewFirewall } from "../views.ts";
import type { Action, FirewallRule } from "../wire.ts";
import { created, deleteRoute, idle, type Kind, resourceRoutes } from "./resource.ts";

const firewalls: Kind<FirewallRecord> = { plural: "firewalls", of: (project) => project.firewalls, view: viewFirewall };

const Rule = Type.Object({
  description: Type.Optional(Type.String({ maxLength: 255 })),
  direction: Type.Enum(["in", "out"]),
  protocol: Type.Enum(["tcp", "udp", "icmp", "esp", "gre"]),
  port: Text,
  source_ips: Type.Optional(Type.Array(Type.String())),
  destination_ips: Type.Optional(Type.Array(Type.String())),
});
const Subject = Type.Object({
  type: Type.Enum(["server", "label_selector"]),
  server: Type.Optional(Type.Object({ id: ID })),
  label_selector: Type.Optional(Type.Object({ selector: Type.String({ minLength: 1 }) })),
});
const parseRules = bodyParser({ rules: Type.Array(Rule) });
const parseApply = bodyParser({ apply_to: Type.Array(Subject) });
const parseRemove = bodyParser({ remove_from: Type.Array(Subject) });
const parseCreate = bodyParser({
  name: Name,
  labels: LabelMap,
  rules: Type.Optional(Type.Array(Rule)),
  apply_to: Type.Optional(Type.Array(Subject)),
});

function normalCIDR(text: string): string {
  if (!text.includes(":")) {
    parseRange(text, "rules");
    return text;
  }
  if (!ipaddr.IPv6.isValidCIDR(text)) throw invalid("rules", `'${text}' is not in CIDR notation`);
  const [address, prefix] = ipaddr.IPv6.parseCIDR(text);
  const network = ipaddr.IPv6.networkAddressFromCIDR(text).toRFC5952String();
  if (network !== address.toRFC5952String()) throw invalid("rules", `'${text}' has host bits set`);
  return `${network}/${prefix}`;
}

function isPortRange(text = ""): boolean {
  const [, from, to = from] = /^(\d+)(?:-(\d+))?$/.exec(text) ?? [];
  return text === "any" || (Number(from) >= 1 && Number(from) <= Number(to) && Number(to) <= 65_535);
}

function checkRule(world: World, rule: Static<typeof Rule>): FirewallRule {
  const { direction, protocol, source_ips = [], destination_ips = [] } = rule;
  const [needed, refused] = direction === "in" ? [source_ips, destination_ips] : [destination_ips, source_ips];
  if (needed.length === 0 || refused.length > 0)
    throw invalid("rules", "'in' takes source_ips and 'out' takes destination_ips");
  if (needed.length > world.limits.firewallRuleCIDRs) throw invalid("rules", "a rule has too many CIDRs");
  const hasPorts = protocol === "tcp" || protocol === "udp";
  if (hasPorts ? !isPortRange(rule.port) : rule.port !== undefined) {
    throw invalid("rules", "tcp and udp need a port or a port range, and other protocols take none");
  }
  return {
    description: rule.description ?? null,
    direction,
    protocol,
    port: rule.port ?? null,
    source_ips: source_ips.map(normalCIDR),
    destination_ips: destination_ips.map(normalCIDR),
  };
}

function checkRules(world: World, given: Static<typeof Rule>[] = []): FirewallRule[] {
  if (given.length > world.limits.firewallRules) throw invalid("rules", "too many rules");
  const rules = given.map((rule) => checkRule(world, rule));
  const effective = rules.reduce((sum, rule) => sum + rule.source_ips.length + rule.destination_ips.length, 0);
  requireWithin("firewall_effective_rules_limit", effective, world.limits.firewallEffectiveRules);
  return rules;
}

/** Each subject as a server ID or as the text of a selector. */
function subjects({ world, project }: Call, given: Static<typeof Subject>[], missingStatus = 404): (number | string)[] {
  const keys = given.map(({ type, server, label_selector }) => {
    const key = type === "server" ? server?.id : label_selector?.selector;
    if (key === undefined) throw invalid(type, "is required for this type");
    if (typeof key === "string") world.selector(key);
    else if (!project.servers.get(key)) {
      throw new ApiError("firewall_resource_not_found", `server ${key} not found`, { status: missingStatus });
    }
    return key;
  });
  if (new Set(keys).size < keys.length) throw new ApiError("server_already_added", "a resource is listed twice");
  return keys;
}

function isApplied(firewall: FirewallRecord, key: number | string): boolean {
  return typeof key === "string" ? firewall.selections.has(key) : firewall.servers.has(key);
}

function requireApplicable({ world, project }: Call, firewall: FirewallRecord, key: number | string): void {
  if (isApplied(firewall, key)) throw new ApiError("firewall_already_applied", "the firewall is already applied");
  if (typeof key === "string") return;
  if (!hasPublicInterface(project.servers.require(key))) {
    throw new ApiError("private_net_only_server", `server ${key} has no public interface`);
  }
  requireWithin("firewalls_per_server_limit", firewallsOf(project, key).length + 1, world.limits.serverFirewalls);
}

function act(
  call: Call,
  firewall: FirewallRecord,
  command: string,
  key: number | string,
  effect: () => void,
  onFailure?: () => void,
): Action {
  const servers = typeof key === "number" ? [{ id: key, type: "server" }] : [];
  for (const { id } of servers) call.written.add(id);
  return startAction(call, {
    command,
    resources: [{ id: firewall.id, type: "firewall" }, ...servers],
    effect,
    onFailure,
  });
}

/** Turns a pending firewall into an applied one, unless the server has gone since. */
export function markApplied(firewall: FirewallRecord, serverID: number): void {
  if (firewall.servers.has(serverID)) firewall.servers.set(serverID, "applied");
}

function apply(call: Call, firewall: FirewallRecord, key: number | string): Action {
  if (typeof key === "string") {
    firewall.selections.set(key, { matches: call.world.selector(key), members: new Set() });
    return act(
      call,
      firewall,
      "apply_firewall",
      key,
      () => reselectAll(call.project),
      () => firewall.selections.delete(key),
    );
  }
  firewall.servers.set(key, "pending");
  return act(
    call,
    firewall,
    "apply_firewall",
    key,
    () => markApplied(firewall, key),
    () => firewall.servers.delete(key),
  );
}

function create(call: Call): Reply {
  const { world, project } = call;
  const body = parseCreate(call.body);
  const rules = checkRules(world, body.rules);
  const firewall = { ...project.identify(project.firewalls, body), rules, servers: new Map(), selections: new Map() };
  const keys = subjects(call, body.apply_to ?? [], 422);
  for (const key of keys) requireApplicable(call, firewall, key);
  requireWithin("firewall_limit", world.total((each) => each.firewalls.size) + 1, world.quotas.firewalls);
  project.firewalls.add(firewall);
  return created(firewalls, call, firewall, { actions: keys.map((key) => apply(call, firewall, key)) });
}

function removeFromResources(call: Call): Reply {
  const firewall = idle(firewalls, call);
  const keys = subjects(call, parseRemove(call.body).remove_from);
  for (const key of keys) {
    if (typeof key === "string" || isApplied(firewall, key)) continue;
    if (firewall.selections.values().some(({ members }) => members.has(key))) {
      throw new ApiError("firewall_managed_by_label_selector", "the firewall is applied through a label selector");
    }
  }
  const actions = keys
    .filter((key) => isApplied(firewall, key))
    .map((key) =>
      act(call, firewall, "remove_firewall", key, () =>
        typeof key === "string" ? firewall.selections.delete(key) : firewall.servers.delete(key),
      ),
    );
  return { status: 201, body: { actions } };
}

export const firewallRoutes: Routes = {
  ...resourceRoutes(firewalls),
  ...deleteRoute(firewalls, ({ servers, selections }, { world }) => {
    const blocks = selections
      .values()
      .some(({ members }) => members.size > 0 || world.switches.emptySelectorBlocksFirewallDelete);
    if (servers.size > 0 || blocks) throw new ApiError("resource_in_use", "the firewall is still applied");
  }),
  "POST /firewalls": create,
  "POST /firewalls/{id}/actions/remove_from_resources": removeFromResources,
  "POST /firewalls/{id}/actions/apply_to_resources": (call) => {
    const firewall = idle(firewalls, call);
    const keys = subjects(call, parseApply(call.body).apply_to);
    for (const key of keys) requireApplicable(call, firewall, key);
    return { status: 201, body: { actions: keys.map((key) => apply(call, firewall, key)) } };
  },
  "POST /firewalls/{id}/actions/set_rules": (call) => {
    const firewall = idle(firewalls, call);
    const rules = checkRules(call.world, parseRules(call.body).rules);
    const action = startAction(call, {
      command: "set_firewall_rules",
      resources: [{ id: firewall.id, type: "firewall" }],
      effect: () => (firewall.rules = rules),
    });
    return { status: 201, body: { actions: [action] } };
  },
};
