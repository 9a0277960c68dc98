import { REASON_GROUPS } from "../controllers/shared/reasons.ts";
import { GENERATED_NOTE } from "./field-reference.ts";

const INTRODUCTION = `# Conditions

\`\`\`sh
kubectl get hetznerclusters,hetznermachines -o wide   # Ready and its reason
kubectl describe hetznercluster prod                  # every condition, with its message
caphz explain prod                                    # the first thing that blocks, and the next step
\`\`\`

Every object has \`Ready\`, which sums up the rest, and \`Paused\`. A message names the resource and the fix, and nothing needs a
restart or an edit of the object once its cause has gone.

An error of Hetzner's API never turns \`Ready\` from True to False, because Cluster API suspends health checks while a cluster's
infrastructure is not ready. It shows on \`HetznerAPIAvailable\`. At \`v1beta1\` these conditions are under \`status.v1beta2.conditions\`.

| Condition | On | True when |
| --- | --- | --- |
| \`CredentialsReady\` | HetznerCluster | The token works, may write, and is the right project's |
| \`HetznerAPIAvailable\` | HetznerCluster | Hetzner answers, and the request budget is above its reserve |
| \`NetworkReady\`, \`FirewallsReady\`, \`PlacementGroupsReady\` | HetznerCluster | They are as the spec says, or it asks for none |
| \`ControlPlaneEndpointReady\` | HetznerCluster | The endpoint is set, and its load balancer exists if it has one |
| \`CloudControllerReady\` | HetznerCluster | The controllers hosted for the workload cluster run. It does not feed \`Ready\` |
| \`Adopted\`, \`Released\` | Objects that CAPH made | caphz has [taken them over](migrating.md), or handed them back |
| \`UpToDate\` | HetznerMachinePool | No server is outdated |
| \`RangesDistinct\`, \`LoadBalancerUpToDate\`, \`ServersAccountedFor\`, \`ServerUpToDate\`, \`SpecSupported\` | Clusters and machines | Never: they are warnings, present only while False |
| \`Deprecated\` | Machines | Hetzner is retiring the server's type or image |
`;

const cell = (text: string): string => text.replaceAll("|", "\\|");

/** docs/conditions.md, from the catalogue that the reconcilers' reasons are typed by. */
export function conditionsPage(): string {
  const sections = Object.entries(REASON_GROUPS).map(([title, reasons]) => {
    const entries: [string, { meaning: string; fix: string }][] = Object.entries(reasons);
    const rows = entries.map(
      ([reason, { meaning, fix }]) => `| \`${reason}\` | ${cell(meaning)} | ${cell(fix) || "None needed."} |`,
    );
    return [`## Reasons: ${title}`, "", "| Reason | Meaning | Fix |", "| --- | --- | --- |", ...rows, ""].join("\n");
  });
  return [`<!-- ${GENERATED_NOTE} -->`, INTRODUCTION, ...sections].join("\n");
}
