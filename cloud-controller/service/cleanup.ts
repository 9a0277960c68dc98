import { deleteCertificates, findCertificates, ownCertificates, takeOverCertificates } from "./certificates.ts";
import { type Claim, claimFromHCCM, heldClaims, recordClaim, requireOwnProject } from "./claim.ts";
import { holdingsOf } from "./intents.ts";
import { Refusal } from "./refusal.ts";
import { emptyLoadBalancer, handBack } from "./release.ts";
import type { ServiceScope, UIDScope } from "./scope.ts";
import { holdsFinalizer, ingressOf } from "./services.ts";
import { letGo } from "./status.ts";

/** For a Service that is being deleted, or no longer of type LoadBalancer. */
export async function finalizeService(scope: ServiceScope): Promise<void> {
  const { service } = scope;
  if (!holdsFinalizer(service)) {
    // What a protected load balancer leaves behind is not tried again and again.
    if (heldClaims(scope).some(({ balancer }) => !balancer.protection?.delete)) await removeResources(scope);
    return;
  }
  if (!(await removeResources(scope, () => adoptFromHCCM(scope)))) return;
  await letGo(scope);
  scope.events.normal(service, "DeletedLoadBalancer", "The Service no longer has a load balancer.");
}

/** Resolves to false while a create whose reply was lost may still turn up. */
export async function removeResources(scope: UIDScope, adopt?: () => Promise<void>): Promise<boolean> {
  const { project, call, clock } = scope;
  const unrecorded =
    heldClaims(scope).length === 0 &&
    scope.services.byIndex("uid", scope.uid).some((each) => ingressOf(each).length > 0);
  const waitMs = await project.once.confirm({ ...holdingsOf(scope), unrecorded }, [project.loadBalancers], call);
  if (waitMs > 0) {
    scope.waits.wakeAt(clock.now() + waitMs);
    return false;
  }
  await findCertificates(scope);
  await adopt?.();
  const claims = heldClaims(scope);
  if (claims.length === 0) await requireOwnProject(scope);
  if (scope.mode === "standalone") await takeOverCertificates(scope);
  for (const claim of claims) await giveUp(scope, claim);
  await deleteUnusedCertificates(scope);
  return true;
}

/** One that someone has put on another load balancer goes when it comes off that. */
export function deleteUnusedCertificates(scope: UIDScope): Promise<void> {
  return deleteCertificates(
    scope,
    ownCertificates(scope).filter((certificate) => !scope.project.usesCertificate(certificate.id)),
  );
}

/** HCCM may have stopped between a Service's deletion and that of its load balancer. */
async function adoptFromHCCM(scope: ServiceScope): Promise<void> {
  try {
    const claim = await claimFromHCCM(scope);
    if (claim) await recordClaim(scope, claim, undefined);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    scope.warn("LoadBalancerKept", error.message);
  }
}

async function giveUp(scope: UIDScope, { balancer, ownership }: Claim): Promise<void> {
  const { project, call } = scope;
  if (ownership === "borrowed") return handBack(project, balancer, call);
  if (!balancer.protection?.delete) return project.loadBalancers.delete(balancer.id, call);
  // Hosted, the labels stay: they let the cluster's next Service of that name have it, and count it against the bound.
  await (scope.mode === "hosted" ? emptyLoadBalancer : handBack)(project, balancer, call);
  scope.warn(
    "LoadBalancerKept",
    `Load balancer ${balancer.name} (${balancer.id}) is protected from deletion, and stays.`,
  );
}
