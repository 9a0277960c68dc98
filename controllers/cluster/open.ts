import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { TROUBLE_MESSAGES } from "../../hetzner/breaker.ts";
import { describeWait } from "../../hetzner/budget.ts";
import { keyOf, ready, stalled } from "../../runtime/index.ts";
import { callerFor, connect } from "../shared/access.ts";
import { BY } from "../shared/caches.ts";
import { claim } from "../shared/claim.ts";
import type { Pass } from "../shared/pass.ts";
import type { Result } from "../shared/reasons.ts";
import { annotation, clusterKeyOf, STATE } from "../shared/state.ts";
import { type ClusterScope, lookupScope } from "./scope.ts";

/** Reads the token, proves that it is the right project's, and shows the result as CredentialsReady. */
export async function openCluster(pass: Pass<HetznerCluster>): Promise<Result<ClusterScope>> {
  const { context, signal } = pass;
  const opened = await pass.attempt<ClusterScope>(async () => {
    const connection = await connect(context, pass.object);
    if (connection.state !== "ready") return connection;
    const caller = callerFor(pass.object, "urgent", signal);
    const { project } = connection.status;
    const confirmed = annotation(pass.object, STATE.token) === project.fingerprint;
    const access = await claim(pass, {
      connection: connection.status,
      caller,
      expectsResources: !confirmed && expectsResources(pass),
    });
    if (access.state !== "ready") return access;
    await project.servers.load(caller);
    if (project.health === "unauthorized") return stalled("TokenInvalid", TROUBLE_MESSAGES.unauthorized);
    return ready({ ...lookupScope(pass, access.status, caller), pass, spec: pass.object.spec });
  });
  // A read-only token is `reportHealth`'s to show. Turning True in between would move the time of transition.
  if (opened.state !== "ready" || opened.status.project.health !== "token_readonly")
    pass.report("CredentialsReady", opened);
  return opened;
}

function expectsResources({ context, object }: Pass<HetznerCluster>): boolean {
  const machines = context.caches.infraMachinesBy(BY.cluster, clusterKeyOf(object) ?? "");
  const hasServers = machines.some(
    (machine) => !machine.spec.clusterID && (machine.spec.providerID || annotation(machine, STATE.creating)),
  );
  return hasServers || annotation(object, STATE.created) !== undefined;
}

/** What the project client has met, whoever's request it was. None of it touches Ready. */
export function reportHealth(pass: Pass<HetznerCluster>): void {
  const project = pass.context.projects.heldBy(keyOf(pass.object));
  if (!project) return;
  const { health } = project;
  if (health === "token_readonly")
    pass.setCondition("CredentialsReady", "False", "TokenReadOnly", TROUBLE_MESSAGES[health]);
  if (health === "api_unreachable")
    pass.setCondition("HetznerAPIAvailable", "False", "APIUnreachable", TROUBLE_MESSAGES[health]);
  else if (health === "throttled") {
    const wait = describeWait(project.client.budget.recoveryMs);
    pass.setCondition(
      "HetznerAPIAvailable",
      "False",
      "RateLimited",
      `The Hetzner project's request budget is low. caphz has slowed down and does urgent work first. Left alone, the budget recovers in ${wait}.`,
    );
    pass.requeueAfter(60_000);
  } else pass.setCondition("HetznerAPIAvailable", "True", "Ready");
}
