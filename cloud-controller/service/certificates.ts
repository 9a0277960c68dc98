import { isDeepStrictEqual } from "node:util";
import type { Reference } from "../../hetzner/collection.ts";
import { hasCode, unless } from "../../hetzner/errors.ts";
import { labelValue, selectorOf } from "../../hetzner/ownership.ts";
import type { Certificate, Labels } from "../../hetzner/wire.ts";
import { ANNOTATION_PREFIX, invalid, type Options } from "./annotations.ts";
import { intentOf } from "./intents.ts";
import { HCCM_LABEL, isForService, isFromHCCM, isOwned, ownedLabels } from "./labels.ts";
import { Refusal } from "./refusal.ts";
import type { UIDScope } from "./scope.ts";
import { quoted } from "./value-types.ts";

const STAGING_LABEL = "HC-Use-Staging-CA";
const FIRST_LOOK_MS = 5000;
/** Let's Encrypt allows five failures an hour. */
const REISSUE_MS = 15 * 60_000;

export interface ManagedCertificate {
  name: string;
  domains: readonly string[];
  staging: boolean;
}

export function managedCertificate(uid: string, options: Options): ManagedCertificate | undefined {
  if (options["certificate-type"] !== "managed") return undefined;
  const domains = options["http-managed-certificate-domains"];
  if (!domains) throw invalid("http-managed-certificate-domains", "is needed when certificate-type is managed.");
  const name = options["http-managed-certificate-name"] ?? `ccm-managed-certificate-${uid}`;
  return { name, domains, staging: options["http-managed-certificate-acme-staging"] ?? false };
}

/** The IDs of the certificates that `http-certificates` names. */
export async function namedCertificates(scope: UIDScope, entries: readonly string[]): Promise<number[]> {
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

/** Orders the certificate if need be, and resolves to it, issued or not. Its domains cannot be changed in place. */
export async function ensureCertificate(scope: UIDScope, wanted: ManagedCertificate): Promise<Certificate> {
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

  await deleteCertificates(
    scope,
    own.filter((each) => !scope.project.usesCertificate(each.id)),
  );
  const labels = { ...ownedLabels(scope, "certificate"), ...(wanted.staging && { [STAGING_LABEL]: "true" }) };
  const request = { name: wanted.name, labels, type: "managed", domain_names: wanted.domains };
  try {
    return await followIssuance(
      scope,
      await scope.project.once.create(certificates, request, scope.call, intentOf(scope, "certificate")),
    );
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
  const problem = `is ${quoted(name)}, which a certificate that is not this Service's has. Choose another, or delete that one.`;
  return invalid("http-managed-certificate-name", problem);
}
