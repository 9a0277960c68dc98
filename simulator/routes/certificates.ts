import { createPrivateKey, X509Certificate } from "node:crypto";
import { Type } from "typebox";
import { type ActionPlan, startAction } from "../actions.ts";
import { bodyParser, LabelMap, Name, Text } from "../body.ts";
import { ApiError, invalid, requireWithin } from "../errors.ts";
import { timestamp } from "../scheduler.ts";
import type { Call, Reply, Routes } from "../state.ts";
import { viewCertificate } from "../views.ts";
import type { Certificate, Resource } from "../wire.ts";
import { actionRoute, created, deleteRoute, isHostName, type Kind, resourceRoutes } from "./resource.ts";

type Content = Omit<Certificate, keyof Resource | "used_by">;

const managedLifetimeMs = 90 * 24 * 3_600_000;

const certificates: Kind<Certificate> = {
  plural: "certificates",
  of: (project) => project.certificates,
  view: viewCertificate,
  filters: { type: ["uploaded", "managed"] },
};

function decode<T>(field: string, read: () => T): T {
  try {
    return read();
  } catch {
    throw invalid(field, "is not valid PEM");
  }
}

function uploaded(pem = "", privateKey = ""): Content {
  const parsed = decode("certificate", () => new X509Certificate(pem));
  if (!parsed.checkPrivateKey(decode("private_key", () => createPrivateKey(privateKey)))) {
    throw invalid("private_key", "does not belong to the certificate");
  }
  return {
    type: "uploaded",
    certificate: pem,
    not_valid_before: timestamp(Date.parse(parsed.validFrom)),
    not_valid_after: timestamp(Date.parse(parsed.validTo)),
    domain_names: parsed.subjectAltName?.match(/(?<=DNS:)[^,]+/g) ?? [],
    fingerprint: parsed.fingerprint256.toLowerCase(),
    status: null,
  };
}

function managed(domains: string[] = []): Content {
  if (domains.length === 0 || domains.some((domain) => !isHostName(domain.replace(/^\*\./, "")))) {
    throw invalid("domain_names", "must list at least one domain, and only domains");
  }
  const empty = { certificate: null, not_valid_before: null, not_valid_after: null, fingerprint: null, status: null };
  return { ...empty, type: "managed", domain_names: domains };
}

/** Issuing sets the status and the dates; no PEM is made. */
function issue(certificate: Certificate, { world, project }: Call): ActionPlan {
  certificate.status = { issuance: "pending", renewal: "unavailable", error: null };
  return {
    command: "issue_certificate",
    resources: [{ id: certificate.id, type: "certificate" }],
    effect: () => {
      certificate.status = { issuance: "completed", renewal: "scheduled", error: null };
      certificate.not_valid_before = world.timestamp();
      certificate.not_valid_after = timestamp(world.clock.now() + managedLifetimeMs);
    },
    onFailure: () => {
      const last = [...project.actions.values()].findLast(({ resources }) => resources[0]?.id === certificate.id);
      certificate.status = { issuance: "failed", renewal: "unavailable", error: last?.error ?? null };
    },
  };
}

const parseCreate = bodyParser({
  name: Name,
  labels: LabelMap,
  type: Type.Optional(Type.Enum(["uploaded", "managed"])),
  certificate: Text,
  private_key: Text,
  domain_names: Type.Optional(Type.Array(Type.String())),
});

function create(call: Call): Reply {
  const { world, project } = call;
  const body = parseCreate(call.body);
  const content = body.type === "managed" ? managed(body.domain_names) : uploaded(body.certificate, body.private_key);
  const identity = project.identify(project.certificates, body);
  requireWithin("certificate_limit", world.total((each) => each.certificates.size) + 1, world.quotas.certificates);
  const certificate = project.certificates.add({ ...identity, ...content, used_by: [] });
  const action =
    body.type === "managed" ? startAction(call, { ...issue(certificate, call), command: "create_certificate" }) : null;
  return created(certificates, call, certificate, { action });
}

export const certificateRoutes: Routes = {
  ...resourceRoutes(certificates),
  "POST /certificates": create,
  ...deleteRoute(certificates, (certificate, { project }) => {
    if (viewCertificate(certificate, project).used_by.length > 0) {
      throw new ApiError("resource_in_use", "the certificate is used by a load balancer");
    }
  }),
  ...actionRoute(certificates, "retry", (certificate, call) => {
    if (certificate.status?.issuance !== "failed")
      throw new ApiError("unsupported_error", "the certificate has not failed");
    return issue(certificate, call);
  }),
};
