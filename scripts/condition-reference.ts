import { type ConditionInfo, CONDITIONS, REASON_GROUPS } from "../controllers/shared/conditions/index.ts";
import { GENERATED_NOTE } from "./field-reference.ts";

const INTRODUCTION = `# Conditions

\`\`\`sh
kubectl get hetznerclusters,hetznermachines -o wide   # Ready and its reason
kubectl describe hetznercluster prod                  # every condition, with its message
caphz explain prod                                    # the first thing that blocks, and the next step
\`\`\`

Every object has \`Ready\` and \`Paused\`. A message names the resource and the fix, and nothing needs a restart or an edit of the
object once its cause has gone.

While work is open, an object also has one of the two conditions that Flux and kstatus read: \`Reconciling\` if the work ends by
itself, \`Stalled\` if it needs a person. Their messages, and that of \`Ready\`, start with the name of the condition that they sum
up, as in \`NetworkReady: The project has no network named "prod".\` An object can be \`Ready\` and \`Stalled\` at once: it does its
job, and something beside that needs attention.

Cluster API suspends health checks while a cluster's infrastructure is not ready. So a HetznerCluster's \`Ready\` turns from True
to False only when its network or its endpoint has gone, and never for an error of Hetzner's API, a bad token or a mistake in an
edit. At \`v1beta1\` these conditions are under \`status.v1beta2.conditions\`.
`;

const NOTES: Record<ConditionInfo["bearing"], string> = {
  part: "`Ready` sums it up",
  setup: "`Ready` sums it up until the cluster is provisioned",
  cause: "Present only while it is why `Ready` is False",
  warning: "Present only while False",
  progress: "",
  aside: "",
};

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
  const conditions = Object.entries(CONDITIONS).map(
    ([type, { on, meaning, bearing }]) => `| \`${type}\` | ${on} | ${meaning} | ${NOTES[bearing]} |`,
  );
  const table = ["| Condition | On | True when | Note |", "| --- | --- | --- | --- |", ...conditions, ""];
  return [`<!-- ${GENERATED_NOTE} -->`, INTRODUCTION, ...table, ...sections].join("\n");
}
