import type { HetznerMachinePool } from "../../api/v1beta2/index.ts";
import { ready } from "../../runtime/index.ts";
import { accessCluster, callerFor } from "../shared/access/index.ts";
import type { NotReady, Result } from "../shared/conditions/index.ts";
import { Reconciliation } from "../shared/framework/index.ts";
import { clusterKeyOf, isManagedElsewhere } from "../shared/objects/index.ts";
import { lookupScope } from "../shared/resources/index.ts";
import { checkServerSpec } from "../shared/server/index.ts";
import type { Template } from "./drift.ts";
import type { PoolSurvey } from "./survey.ts";

/** `maxUnavailable` lets a server go before its replacement runs, but not for a template that no server can be made from. */
export async function unbuildable(
  reconciliation: Reconciliation<HetznerMachinePool>,
  template: Template,
  { plan, members, goal }: PoolSurvey,
): Promise<NotReady | undefined> {
  const isProven = members.some(({ outdated, state }) => !outdated && state !== "pending");
  const present = members.filter(({ deleting, state }) => !deleting && state !== "pending");
  const removing = plan.remove.filter(({ member, cause }) => cause === "outdated" && member.state !== "pending");
  if (isProven || removing.length === 0 || present.length - removing.length >= goal.replicas) return undefined;
  const checked = await reconciliation.attempt(() => checkTemplate(reconciliation, template));
  return checked.state === "ready"
    ? undefined
    : { ...checked, transient: false, message: `No server goes until the template works. ${checked.message}` };
}

async function checkTemplate(reconciliation: Reconciliation<HetznerMachinePool>, template: Template): Promise<Result> {
  const { context, object, signal } = reconciliation;
  const hetznerCluster = context.caches.hetznerClusterOf(clusterKeyOf(object));
  // A managed-by cluster has no access of its own.
  if (!hetznerCluster || isManagedElsewhere(hetznerCluster)) return ready();
  const access = await accessCluster(context, hetznerCluster);
  if (access.state !== "ready") return { ...access, retryAfterMs: 30_000 };
  const { spec, domains, clusterDomains } = template;
  const scope = {
    ...lookupScope(reconciliation, access.status, callerFor(object, "create", signal)),
    reconciliation,
    spec,
  };
  const fallbackLocations = spec.fallbackLocations ?? [];
  for (const failureDomain of domains.length > 0 ? domains : [undefined]) {
    const checked = await checkServerSpec(
      { ...scope, role: "worker" },
      { failureDomain, domains: clusterDomains, fallbackLocations },
    );
    if (checked.state !== "ready") return checked;
  }
  return ready();
}
