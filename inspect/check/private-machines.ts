/** The webhook warns of every machine without a public address, as it does not see the cluster. `check` does. */
import { warn } from "../../api/finding.ts";
import type { ClusterPlan } from "./plan.ts";
import type { Problem } from "./problem.ts";

const ADVICE = "Give the cluster a private network";
const FIELDS = ["publicNetwork", "publicNetwork.enableIPv4"];

/** Drops that warning where every cluster that uses the machine's template has a network. */
export function withoutSettledWarnings(problems: readonly Problem[], plans: readonly ClusterPlan[]): Problem[] {
  const placeOf = ({ file, line, object, field }: Problem): string => JSON.stringify([file, line, object, field]);
  const settled = new Map<string, boolean>();
  for (const { infrastructure, groups } of plans) {
    const hasNetwork = infrastructure?.spec.hcloudNetwork?.enabled ?? false;
    const places = groups.flatMap(({ machine }) =>
      machine ? FIELDS.map((field) => placeOf(machine.at("admission", warn(field, "", "")))) : [],
    );
    for (const place of places) settled.set(place, hasNetwork && (settled.get(place) ?? true));
  }
  return problems.filter((problem) => !(problem.fix.startsWith(ADVICE) && settled.get(placeOf(problem))));
}
