import { isDeepStrictEqual } from "node:util";
import type { Reference } from "../../hetzner/collection.ts";
import { hasCode, unless } from "../../hetzner/errors.ts";
import { certificatesOf } from "../../hetzner/load-balancer-changes.ts";
import { LABEL, labelValue, selectorOf } from "../../hetzner/ownership.ts";
import type { Certificate, Labels, LoadBalancer, LoadBalancerType } from "../../hetzner/wire.ts";
import { ANNOTATION_PREFIX, invalid, type Options } from "./annotations.ts";
import { intentOf } from "./intents.ts";
import { HCCM_LABEL, isForService, isFromHCCM, isOwned, ownedLabels } from "./labels.ts";
import { Refusal } from "./refusal.ts";
import type { PlanScope, UIDScope } from "./scope.ts";
import { quoted } from "./value-types.ts";

const STAGING_LABEL = "HC-Use-Staging-CA";
const FIRST_LOOK_MS = 5000;
const REORDER_MS = 30_000;
/** Let's Encrypt allows five failures an hour. */
const REISSUE_MS = 15 * 60_000;

interface ManagedCertificate {
  name: string;
  domains: readonly string[];
  staging: boolean;
}

export interface CertificatePlan {
  /** Absent where those in use stay. */
  readonly named?: readonly number[] | undefined;
  /** The certificate to order. */
  readonly managed?: ManagedCertificate;
}

/** Nothing is looked up or ordered for a Service that is not `https`. Undefined holds the certificates as they are. */
export async function planCertificates(
  scope: PlanScope,
  type: LoadBalancerType,
  balancer?: LoadBalancer,
): Promise<CertificatePlan | undefined> {
  const { options, bad } = scope;
  const isManaged = options["certificate-type"] === "managed";
  if ([...bad].some((name) => name.startsWith(isManaged ? "http-managed-" : "http-certificates"))) return undefined;
  const managed = isManaged ? managedCertificate(scope.uid, options) : undefined;
  if (options.protocol !== "https") return managed ? undefined : {};
  if (managed) {
    await scope.project.certificates.load(scope.call);
    const holder = scope.project.certificates.holderOf(managed.name);
    if (holder && !goesWith(scope, holder, balancer)) throw nameTaken(managed.name);
    return { managed };
  }
  const named = options["http-certificates"] && (await namedCertificates(scope, options["http-certificates"]));
  if (!named && certificatesOf(balancer).length === 0)
    throw invalid("http-certificates", "is needed when protocol is https, unless certificate-type is managed.");
  if (named && named.length > type.max_assigned_certificates)
    throw invalid(
      "type",
      `must name a larger type: ${type.name} holds ${type.max_assigned_certificates} certificates.`,
    );
  return { named };
}

/** Whether the certificate is the Service's, or becomes so with the load balancer. */
function goesWith(scope: UIDScope, certificate: Certificate, balancer?: LoadBalancer): boolean {
  if (!isOwned(scope, certificate, "certificate"))
    return (
      isFromHCCM(scope, certificate) && (scope.mode === "standalone" || (!!balancer && isFromHCCM(scope, balancer)))
    );
  return isForService(scope, certificate) || certificate.labels[LABEL.part] === balancer?.labels[LABEL.part];
}

function managedCertificate(uid: string, options: Options): ManagedCertificate {
  const domains = options["http-managed-certificate-domains"];
  if (!domains) throw invalid("http-managed-certificate-domains", "is needed when certificate-type is managed.");
  const name = options["http-managed-certificate-name"] ?? `ccm-managed-certificate-${uid}`;
  return { name, domains, staging: options["http-managed-certificate-acme-staging"] ?? false };
}

/** The IDs of the certificates that `http-certificates` names. */
async function namedCertificates(scope: UIDScope, entries: readonly string[]): Promise<number[]> {
  const allowed = scope.settings.limits?.certificates;
  const ids: number[] = [];
  for (const entry of entries) {
    const reference: Reference = /^\d+$/.test(entry) ? { id: Number(entry) } : { name: entry };
    const found = allowed?.length === 0 ? undefined : await scope.project.certificates.resolve(reference, scope.call);
    if (allowed && !(found && allowed.some(({ id, name }) => id === found.id || name === found.name))) {
      const message = `${ANNOTATION_PREFIX}http-certificates names ${quoted(entry)}, which does not exist or is not in spec.cloudController.service.allowedCertificates of the HetznerCluster.`;
      throw new Refusal("CertificateNotAllowed", message);
    }
    if (!found) throw invalid("http-certificates", `names ${quoted(entry)}, which is no certificate of the project.`);
    if (!ids.includes(found.id)) ids.push(found.id);
  }
  return ids;
}

/** The cached certificates that were ordered for the Service. */
export function ownCertificates(scope: UIDScope): Certificate[] {
  const isOwn = (each: Certificate): boolean => isForService(scope, each) && isOwned(scope, each, "certificate");
  return scope.project.certificates.all().filter(isOwn);
}

/** Reads afresh what caphz or HCCM ordered for the Service. */
export async function findCertificates({ project, uid, call }: UIDScope): Promise<void> {
  await project.certificates.search({ label_selector: selectorOf({ [HCCM_LABEL]: labelValue(uid) }) }, call);
}

/** Hosted, only along with HCCM's load balancer, which is the evidence that the UID is not forged. */
export async function takeOverCertificates(scope: UIDScope): Promise<void> {
  const { certificates } = scope.project;
  const relabel = (labels: Labels): Labels => ({ ...labels, ...ownedLabels(scope, "certificate") });
  for (const { id } of certificates.all().filter((each) => each.type === "managed" && isFromHCCM(scope, each))) {
    await unless(["not_found"], certificates.update(id, { relabel }, scope.call));
  }
}

/** Gives the Service the certificates of the one whose load balancer it takes. */
export async function inheritCertificates(scope: UIDScope, formerUID: string): Promise<void> {
  const former = { ...scope, uid: formerUID };
  const relabel = (labels: Labels): Labels => ({ ...labels, ...ownedLabels(scope, "certificate") });
  await findCertificates(former);
  for (const { id } of ownCertificates(former))
    await unless(["not_found"], scope.project.certificates.update(id, { relabel }, scope.call));
}

/**
 * Orders the certificate if need be, and resolves to it, issued or not. Its domains cannot be changed in place. One that
 * keeps vanishing is ordered at lengthening intervals, and undefined is returned meanwhile.
 */
export async function ensureCertificate(scope: UIDScope, wanted: ManagedCertificate): Promise<Certificate | undefined> {
  const { certificates } = scope.project;
  await certificates.load(scope.call);
  const own = ownCertificates(scope);
  const fitting = own.find((certificate) => fits(certificate, wanted));
  const holder = certificates.all().find(({ name }) => name === wanted.name);
  if (holder && holder !== fitting) {
    if (!own.includes(holder)) throw nameTaken(wanted.name);
    await certificates.update(holder.id, { name: `${wanted.name.slice(0, 100)}-replaced-${holder.id}` }, scope.call);
  }
  if (fitting && fitting !== holder) await certificates.update(fitting.id, { name: wanted.name }, scope.call);
  if (fitting) return followIssuance(scope, fitting);

  const order = `order ${JSON.stringify(wanted)}`;
  if (scope.waits.isTooSoon(order)) return undefined;
  await deleteCertificates(
    scope,
    own.filter((each) => !scope.project.usesCertificate(each.id)),
  );
  const labels = { ...ownedLabels(scope, "certificate"), ...(wanted.staging && { [STAGING_LABEL]: "true" }) };
  const request = { name: wanted.name, labels, type: "managed", domain_names: wanted.domains };
  try {
    const ordered = await scope.project.once.create(certificates, request, scope.call, intentOf(scope, "certificate"));
    scope.waits.noteDone(order, REORDER_MS);
    return await followIssuance(scope, ordered);
  } catch (error) {
    throw hasCode(error, "name_taken") ? nameTaken(wanted.name) : error;
  }
}

export function isIssued({ status }: Certificate): boolean {
  return status?.issuance === "completed";
}

export async function deleteCertificates(scope: UIDScope, unwanted: readonly Certificate[]): Promise<void> {
  for (const { id } of unwanted) await scope.project.certificates.delete(id, scope.call);
}

function fits({ domain_names: domains, labels }: Certificate, wanted: ManagedCertificate): boolean {
  const staging = labels[STAGING_LABEL] === "true";
  const names = new Set(domains.map((name) => name.toLowerCase()));
  return staging === wanted.staging && isDeepStrictEqual(names, new Set(wanted.domains));
}

async function followIssuance(scope: UIDScope, certificate: Certificate): Promise<Certificate> {
  const { project, waits, call } = scope;
  const { id, status } = certificate;
  if (isIssued(certificate)) return certificate;
  if (status?.issuance === "failed") {
    const cause = `${status.error?.code ?? "no code"}: ${status.error?.message ?? "no explanation"}`;
    const fix = `Each of ${ANNOTATION_PREFIX}http-managed-certificate-domains must be in Hetzner DNS.`;
    scope.warn("CertificateFailed", `Hetzner could not issue certificate ${id} (${cause}). ${fix}`);
    waits.end(`issuance ${id}`);
    if (waits.isDue(`reissue ${id}`, REISSUE_MS)) {
      await unless(["action_pending", "action_failed"], project.certificates.act(id, "retry", {}, call));
    }
  } else if (waits.isDue(`issuance ${id}`, FIRST_LOOK_MS)) await project.certificates.read(id, call);
  return project.certificates.get(id) ?? certificate;
}

function nameTaken(name: string): Refusal {
  const problem = `is ${quoted(name)}, which a certificate that is not this Service's has. To use that one, name it in http-certificates and remove certificate-type. Otherwise choose another name.`;
  return invalid("http-managed-certificate-name", problem);
}
