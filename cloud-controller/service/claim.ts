/** Decides which load balancer a Service may use. Whatever a hosted cluster can reach passes through here. */
import { isDeepStrictEqual } from "node:util";
import { serverIDIn } from "../../hetzner/addresses.ts";
import { MISS_REFRESH_MS } from "../../hetzner/collection.ts";
import { HetznerError } from "../../hetzner/errors.ts";
import { carries, claimOn, LABEL, labelValue } from "../../hetzner/ownership.ts";
import type { Labels, LoadBalancer } from "../../hetzner/wire.ts";
import { ANNOTATION_PREFIX } from "./annotations.ts";
import { borrowedLabels, loanOf, storeLoan } from "./borrowed.ts";
import { findCertificates, inheritCertificates, takeOverCertificates } from "./certificates.ts";
import {
  foreignLabels,
  HCCM_LABEL,
  isBorrowed,
  isForService,
  isFromHCCM,
  isOwned,
  loadBalancerLabels,
  proofOf,
  serviceKey,
} from "./labels.ts";
import { Refusal } from "./refusal.ts";
import type { ServiceScope, UIDScope } from "./scope.ts";
import { ingressOf } from "./services.ts";
import { quoted } from "./value-types.ts";

const ALLOW_FIELD = "spec.cloudController.service.allowedLoadBalancerNames of the HetznerCluster";

export interface Claim {
  balancer: LoadBalancer;
  /** A borrowed load balancer is the user's: it is handed back, never deleted. */
  ownership: "owned" | "borrowed";
}

/** As HCCM names it. */
export function defaultName(uid: string): string {
  return `a${labelValue(uid).replaceAll("-", "")}`.slice(0, 32);
}

/** The load balancers that carry the cluster's and the Service's labels, oldest first. */
export function heldClaims(scope: UIDScope): Claim[] {
  const labelled = scope.project.loadBalancers.all().filter((balancer) => isForService(scope, balancer));
  return labelled.toSorted((a, b) => a.id - b.id).flatMap((balancer) => clusterClaim(scope, balancer) ?? []);
}

/** The Service's load balancer, if one exists. It reads caches only, and throws where one is out of the Service's reach. */
export async function findClaim(scope: ServiceScope, name: string | undefined): Promise<Claim | undefined> {
  const all = scope.project.loadBalancers.all();
  const holder = all.find((balancer) => balancer.name === (name ?? defaultName(scope.uid)));
  const claim = pickHeld(scope) ?? (await claimFromHCCM(scope)) ?? claimFromLoan(scope);
  if (!claim) return holder ? claimByName(scope, holder, name !== undefined) : claimFromNamesake(scope);
  if (claim.ownership === "borrowed") requireAllowed(scope, claim.balancer.name);
  return claim;
}

/** The name, if the load balancer may be given it. */
export function requireName(scope: ServiceScope, { balancer, ownership }: Claim, name: string): string {
  if (name === balancer.name) return name;
  if (scope.project.loadBalancers.holderOf(name)) throw taken(name, "another load balancer has it");
  if (ownership === "borrowed") requireAllowed(scope, name);
  return name;
}

/** A borrowed load balancer whose labels someone has removed. The note can be forged, so it grants no more than a name. */
export function claimFromLoan(scope: ServiceScope): Claim | undefined {
  const id = loanOf(scope)?.id;
  if (id === undefined) return undefined;
  scope.project.loadBalancers.requireReadable({ id });
  const balancer = scope.project.loadBalancers.get(id);
  return balancer && !claimOn(balancer) && isAllowed(scope, balancer.name)
    ? claimByName(scope, balancer, true)
    : undefined;
}

/** What HCCM made for the Service. A hosted cluster could forge a UID, so there the label alone is not enough. */
export async function claimFromHCCM(scope: ServiceScope): Promise<Claim | undefined> {
  const [balancer, second] = scope.project.loadBalancers.all().filter((each) => isFromHCCM(scope, each));
  if (!balancer) return undefined;
  if (second) {
    const message = `Load balancers ${balancer.id} and ${second.id} both have the label ${HCCM_LABEL} of this Service. Remove it from one.`;
    throw new Refusal("LoadBalancerNotAllowed", message);
  }
  const { public_net: net, private_net: attachments } = balancer;
  const addresses = [net.ipv4.ip, net.ipv6.ip, ...attachments.map(({ ip }) => ip)];
  const published = ingressOf(scope.service).some(({ ip }) => ip !== undefined && addresses.includes(ip));
  if (published || isAllowed(scope, balancer.name) || (await servesOnlyCluster(scope, balancer))) {
    return { balancer, ownership: "owned" };
  }
  const message = `A load balancer has this Service's ${HCCM_LABEL} label, but not the address in its status. To take it over, add its name to ${ALLOW_FIELD}.`;
  throw new Refusal("LoadBalancerNotAllowed", message);
}

/** Puts the labels and the name on the load balancer, unless it has them. Resolves to whether it did. */
export async function recordClaim(scope: ServiceScope, claim: Claim, name: string | undefined): Promise<boolean> {
  const { balancer } = claim;
  const isOwn = claim.ownership === "owned";
  const labels = isOwn ? loadBalancerLabels(scope) : borrowedLabels(scope, balancer);
  if (!isOwn) await storeLoan(scope, balancer.id, labels);
  if (carries(balancer, labels) && (name === undefined || name === balancer.name)) return false;
  // The certificates come first, as the evidence for them is gone once the load balancer has the new labels.
  const formerUID = balancer.labels[LABEL.part];
  if (formerUID !== undefined && !isForService(scope, balancer)) await inheritCertificates(scope, formerUID);
  if (isFromHCCM(scope, balancer)) {
    await findCertificates(scope);
    await takeOverCertificates(scope);
  }
  const relabel = (current: Labels): Labels => {
    if (isDeepStrictEqual(current, balancer.labels)) return { ...foreignLabels(current), ...labels };
    throw new HetznerError(
      "conflict",
      `The labels of load balancer ${balancer.id} changed while it was being claimed.`,
    );
  };
  await scope.project.loadBalancers.update(balancer.id, { name, relabel }, scope.call);
  return true;
}

/**
 * With the token of another project, every load balancer looks gone. The manager proves a hosted cluster's token;
 * standalone, the proof is that the project holds some Node's server.
 */
export async function requireOwnProject(scope: UIDScope): Promise<void> {
  if (scope.mode === "hosted") return;
  const nodes = scope.nodes.list().filter((node) => serverIDIn(node.spec.providerID));
  for (const node of nodes) if ((await scope.servers.find(node, scope.call)).kind === "cloud") return;
  if (nodes.length === 0) return;
  scope.waits.wakeAt(scope.clock.now() + 2 * MISS_REFRESH_MS);
  throw new Refusal("ProjectUnproven", "The token's project holds no server of this cluster. Check HCLOUD_TOKEN.");
}

function clusterClaim(scope: UIDScope, balancer: LoadBalancer): Claim | undefined {
  if (balancer.labels[LABEL.usedBy] !== undefined) return undefined;
  if (isOwned(scope, balancer, "service-load-balancer")) return { balancer, ownership: "owned" };
  return isBorrowed(scope, balancer) ? { balancer, ownership: "borrowed" } : undefined;
}

function pickHeld(scope: ServiceScope): Claim | undefined {
  const held = heldClaims(scope);
  const published = new Set(ingressOf(scope.service).map(({ ip }) => ip));
  const claim = held.find(({ balancer }) => published.has(balancer.public_net.ipv4.ip ?? "")) ?? held[0];
  for (const { balancer } of held.filter((each) => each !== claim)) {
    scope.warn(
      "DuplicateLoadBalancer",
      `Load balancer ${balancer.id} also has this Service's labels, and is not used.`,
    );
  }
  return claim;
}

/** What an earlier Service of this namespace and name left behind, as when a restore of etcd lost that Service. */
function claimFromNamesake(scope: ServiceScope): Claim | undefined {
  const labels = { ...proofOf(scope, "service-load-balancer"), [LABEL.serviceKey]: serviceKey(scope) };
  const left = scope.project.loadBalancers.owned(labels).findLast((each) => !isSpokenFor(scope, each, LABEL.part));
  return left && clusterClaim(scope, left);
}

/** Whether the Service whose UID is in that label exists, or has been deleted and is about to take the load balancer along. */
function isSpokenFor({ services, released }: UIDScope, balancer: LoadBalancer, label: string): boolean {
  const uid = balancer.labels[label] ?? "";
  const isGoing = label === LABEL.part && released.get(uid) === true && !balancer.protection?.delete;
  return isGoing || services.keysByIndex("uid", uid).length > 0;
}

function claimByName(scope: ServiceScope, balancer: LoadBalancer, named: boolean): Claim {
  const { name, labels } = balancer;
  if (!named) throw taken(name, "a load balancer without this Service's labels has it");
  const earlier = clusterClaim(scope, balancer);
  // Asked first, so that a hosted cluster learns nothing about a load balancer that it may not use.
  if (earlier?.ownership !== "owned") requireAllowed(scope, name);
  if (isSpokenFor(scope, balancer, earlier ? LABEL.part : HCCM_LABEL))
    throw taken(name, "another Service uses that load balancer");
  if (earlier) return earlier;

  const label = claimOn(balancer);
  if (label) throw taken(name, `that load balancer is another cluster's or an API server's, by its label ${label}`);
  // HCCM records no cluster, so only the targets tell a load balancer in use from one that was left behind.
  const serverIDs = new Set(scope.nodes.list().map((node) => serverIDIn(node.spec.providerID)));
  if (labels[HCCM_LABEL] && balancer.targets.some(({ server }) => server && !serverIDs.has(server.id))) {
    throw taken(name, `that load balancer serves another cluster, by its targets and its label ${HCCM_LABEL}`);
  }
  return { balancer, ownership: "borrowed" };
}

/** Stands in for the address where the status holds a host name instead. */
async function servesOnlyCluster(scope: ServiceScope, balancer: LoadBalancer): Promise<boolean> {
  const targeted = balancer.targets.flatMap(({ server }) => server?.id ?? []);
  if (targeted.length === 0 || !ingressOf(scope.service).some(({ hostname }) => hostname)) return false;
  const nodes = new Map(scope.nodes.list().map((node) => [serverIDIn(node.spec.providerID), node]));
  for (const id of targeted) {
    const node = nodes.get(id);
    if (!node || (await scope.servers.find(node, scope.call)).kind !== "cloud") return false;
  }
  return true;
}

function isAllowed({ settings }: UIDScope, name: string): boolean {
  return settings.limits?.loadBalancerNames.includes(name) ?? true;
}

function requireAllowed(scope: UIDScope, name: string | undefined): void {
  if (name === undefined || isAllowed(scope, name)) return;
  const message = `The cluster may not use the load balancer ${quoted(name)}. Change ${ANNOTATION_PREFIX}name, or add the name to ${ALLOW_FIELD}.`;
  throw new Refusal("LoadBalancerNotAllowed", message);
}

function taken(name: string, why: string): Refusal {
  const message = `The name ${quoted(name)} is taken: ${why}. Choose another with ${ANNOTATION_PREFIX}name.`;
  return new Refusal("LoadBalancerNameTaken", message);
}

/** For a Service that seems to have no load balancer. Throws if one that HCCM made or the Service borrowed is unreadable. */
export async function requireNoneUnreadable(scope: ServiceScope): Promise<void> {
  const { project, uid, call } = scope;
  const id = loanOf(scope)?.id;
  if (id !== undefined && !project.loadBalancers.get(id)) project.loadBalancers.requireReadable({ id });
  await project.loadBalancers.accountFor({ [HCCM_LABEL]: labelValue(uid) }, call);
}
