/**
 * Something that a person must put right. It stops the part of a Service that it is in, with a warning. A change of the
 * Service, of a Node or at Hetzner brings the next try.
 */
export class Refusal extends Error {
  override readonly name = "Refusal";
  readonly reason: RefusalReason;
  /** The annotation at fault, without its prefix. */
  readonly annotation: string | undefined;
  /** Finding it out took requests that no cache saves, so the next try backs off as after a failure. */
  readonly costly: boolean;

  constructor(reason: RefusalReason, message: string, about: { annotation?: string; costly?: boolean } = {}) {
    super(message);
    this.reason = reason;
    this.annotation = about.annotation;
    this.costly = about.costly ?? false;
  }
}

export interface Warning {
  readonly reason: string;
  readonly message: string;
}

type RefusalReason =
  | "InvalidAnnotation"
  | "LoadBalancerNameTaken"
  | "LoadBalancerNotAllowed"
  | "LoadBalancerLimitReached"
  | "CertificateNotAllowed"
  | "NoUsablePort"
  | "ProjectUnproven";
