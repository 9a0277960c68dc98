/**
 * Something that a person must put right. It ends a Service's reconcile with a warning, and is not retried with
 * back-off: a change of the Service or at Hetzner brings the next try.
 */
export class Refusal extends Error {
  override readonly name = "Refusal";
  readonly reason: RefusalReason;

  constructor(reason: RefusalReason, message: string) {
    super(message);
    this.reason = reason;
  }
}

type RefusalReason =
  | "InvalidAnnotation"
  | "LoadBalancerNameTaken"
  | "LoadBalancerNotAllowed"
  | "LoadBalancerLimitReached"
  | "CertificateNotAllowed"
  | "ProjectUnproven";
