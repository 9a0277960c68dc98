import type { FirewallRole, FirewallRule as RuleSpec, ResourceRef } from "../../api/v1beta2/index.ts";
import { normalCIDR } from "../../hetzner/addresses.ts";
import { clusterLabels, LABEL, resourceName, roleLabels } from "../../hetzner/ownership.ts";
import type { Firewall, FirewallRule, Server } from "../../hetzner/wire.ts";
import { ready } from "../../runtime/index.ts";
import { BY } from "../shared/caches.ts";
import type { Result, Setback } from "../shared/reasons.ts";
import { findFirewalls, labelsFor } from "./lookup.ts";
import { additionsOf, announced, type ClusterScope, extraLabels, type LookupScope, recordAdditions } from "./scope.ts";
import { deleteFirewall } from "./teardown.ts";

const SERVER_ROLES = { controlPlane: "control-plane", workers: "worker" } as const;
/** A list of firewalls this long after a server's creation must show the server. */
const APPLIED_WITHIN_MS = 2 * 60_000;
const BOOT_RECHECK_MS = 20_000;

export async function reconcileFirewalls(scope: ClusterScope): Promise<Result> {
  const { pass } = scope;
  if (!scope.spec.firewalls && !pass.status.firewalls && !additionsOf(pass.object).firewalls) return ready();
  await scope.project.firewalls.load(scope.caller);
  const outcomes = [await reconcileRole(scope, "controlPlane"), await reconcileRole(scope, "workers")];
  const setback = outcomes.find((outcome): outcome is Setback => outcome.state !== "ready");
  if (setback) return setback;
  const listed = outcomes.flatMap((outcome) => (outcome.state === "ready" ? outcome.status : []));
  pass.status.firewalls = listed.length > 0 ? listed : undefined;
  return ready();
}

async function reconcileRole(
  scope: ClusterScope,
  role: FirewallRole,
): Promise<Result<{ role: FirewallRole; id: number }[]>> {
  const { project, identity } = scope;
  const rules = scope.spec.firewalls?.[role]?.rules;
  const [own] = project.firewalls.owned(labelsFor(scope, "firewall", role));
  if (rules) await keepOwn(scope, role, own, rules.map(toWire));
  const wanted = await findFirewalls(scope, role);
  if (wanted.state !== "ready") return wanted;
  const servers = project.servers.owned({ ...clusterLabels(identity), ...roleLabels(SERVER_ROLES[role]) });
  const recorded = additionsOf(scope.pass.object).firewalls ?? [];
  const supplied = wanted.status.slice(rules ? 1 : 0).map(({ id }) => ({ role, id }));
  const dropped = recorded.filter((each) => each.role === role && !supplied.some(({ id }) => id === each.id));
  const record = (ofRole: typeof recorded): Promise<void> => {
    const all = [...recorded.filter((each) => each.role !== role), ...ofRole].toSorted(
      (a, b) => a.role.localeCompare(b.role) || a.id - b.id,
    );
    return recordAdditions(scope, { firewalls: all.length > 0 ? all : undefined });
  };
  await record([...supplied, ...dropped]);
  // The new firewalls go on before the old come off, so that no server is ever without one.
  for (const firewall of wanted.status) await applyFirewall(scope, firewall, servers);
  for (const { id } of dropped) await takeOff(scope, id, withoutOwnClaim(scope, id, servers));
  // A server that is still booting may get a dropped firewall from its create request yet.
  const booting = servers.some(({ status }) => status === "initializing" || status === "starting");
  if (booting && (dropped.length > 0 || (own && !rules))) scope.pass.requeueAfter(BOOT_RECHECK_MS);
  else await record(supplied);
  if (own && !rules) {
    await takeOff(scope, own.id, servers);
    const deleted = await deleteFirewall(scope, own);
    if (deleted.state !== "ready") return { ...deleted, passing: true };
  }
  return ready(wanted.status.map(({ id }) => ({ role, id })));
}

/** The servers whose machines do not name the firewall themselves. */
function withoutOwnClaim({ pass, project }: ClusterScope, firewallID: number, servers: readonly Server[]): Server[] {
  const name = project.firewalls.get(firewallID)?.name;
  const names = (ref: ResourceRef): boolean => (ref.id === undefined ? ref.name === name : ref.id === firewallID);
  return servers.filter(({ labels }) => {
    const [machine] = pass.context.caches.infraMachinesBy(BY.ownerKey, labels[LABEL.ownerKey] ?? "");
    return !machine?.spec.firewalls?.some(names);
  });
}

async function keepOwn(
  scope: ClusterScope,
  role: FirewallRole,
  own: Firewall | undefined,
  rules: FirewallRule[],
): Promise<void> {
  const { project, caller } = scope;
  if (!own) {
    const labels = { ...extraLabels(scope), ...labelsFor(scope, "firewall", role) };
    const name = resourceName(scope.identity, SERVER_ROLES[role]);
    await announced(scope, () => project.firewalls.create({ name, rules, labels }, caller));
  } else if (fingerprint(own.rules) !== fingerprint(rules)) {
    await project.firewalls.act(own.id, "set_rules", { rules }, caller);
  }
}

/** Applies a firewall to those of `servers` that should have it and lack it, in one request. */
export async function applyFirewall(
  { project, caller }: LookupScope,
  firewall: Firewall,
  servers: readonly Server[],
): Promise<void> {
  const covered = coveredBy(firewall);
  const listedAtMs = project.firewalls.listedAtMs ?? 0;
  const suspects = servers.filter(({ id, status, public_net: net, created }) => {
    if (covered.has(id) || !(net.ipv4 ?? net.ipv6) || !["running", "off"].includes(status)) return false;
    return (
      !net.firewalls?.some((each) => each.id === firewall.id) || listedAtMs > Date.parse(created) + APPLIED_WITHIN_MS
    );
  });
  const fresh = suspects.length > 0 ? await project.firewalls.read(firewall.id, caller) : undefined;
  const coveredNow = fresh && coveredBy(fresh);
  const lacking = suspects.filter(({ id }) => coveredNow?.has(id) === false);
  if (lacking.length > 0)
    await project.firewalls.act(firewall.id, "apply_to_resources", { apply_to: lacking.map(asResource) }, caller);
}

async function takeOff(
  { project, caller }: LookupScope,
  firewallID: number,
  servers: readonly Server[],
): Promise<void> {
  const firewall = await project.firewalls.read(firewallID, caller);
  const direct = new Set(firewall?.applied_to.map(({ server }) => server?.id));
  const applied = servers.filter(({ id }) => direct.has(id));
  if (applied.length > 0)
    await project.firewalls.act(firewallID, "remove_from_resources", { remove_from: applied.map(asResource) }, caller);
}

function coveredBy(firewall: Firewall): Set<number | undefined> {
  return new Set(
    firewall.applied_to.flatMap((each) => each.applied_to_resources ?? [each]).map(({ server }) => server?.id),
  );
}

function asResource({ id }: Server): object {
  return { type: "server", server: { id } };
}

function toWire({
  description,
  direction,
  protocol,
  port,
  sourceIPs = [],
  destinationIPs = [],
}: RuleSpec): FirewallRule {
  return {
    description,
    direction,
    protocol,
    port,
    ...(direction === "in" ? { source_ips: sourceIPs } : { destination_ips: destinationIPs }),
  };
}

/** Equal for rules that mean the same. Hetzner normalises addresses and fills in nulls. */
function fingerprint(rules: readonly FirewallRule[]): string {
  const ranges = (cidrs: readonly string[] = []): string[] => [...new Set(cidrs.map(normalCIDR))].toSorted();
  const lines = rules.map((rule) =>
    JSON.stringify([
      rule.direction,
      rule.protocol,
      rule.port ?? "",
      ranges(rule.source_ips),
      ranges(rule.destination_ips),
      rule.description ?? "",
    ]),
  );
  return lines.toSorted().join("\n");
}
