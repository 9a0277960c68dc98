import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { TROUBLE_MESSAGES } from "../../hetzner/breaker.ts";
import { describeWait } from "../../hetzner/budget.ts";
import { keyOf, stalled } from "../../runtime/index.ts";
import { Reconciliation } from "../shared/framework/index.ts";

/** What the project client has met, whoever's request it was. None of it touches Ready. */
export function reportHealth(reconciliation: Reconciliation<HetznerCluster>): void {
  const project = reconciliation.context.projects.heldBy(keyOf(reconciliation.object));
  if (!project) return;
  const { health } = project;
  if (health === "token_readonly")
    reconciliation.report("CredentialsReady", stalled("TokenReadOnly", TROUBLE_MESSAGES[health]));
  if (health === "api_unreachable")
    reconciliation.conditions.set("HetznerAPIAvailable", "False", "APIUnreachable", TROUBLE_MESSAGES[health]);
  else if (health === "throttled") {
    const wait = describeWait(project.client.budget.recoveryMs);
    reconciliation.conditions.set(
      "HetznerAPIAvailable",
      "False",
      "RateLimited",
      `The Hetzner project's request budget is low. caphz has slowed down and does urgent work first. Left alone, the budget recovers in ${wait}.`,
    );
    reconciliation.requeueAfter(60_000);
  } else reconciliation.conditions.set("HetznerAPIAvailable", "True", "Ready");
}
