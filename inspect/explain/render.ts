import { table } from "../output.ts";
import type { Explanation } from "./index.ts";

export function renderExplanation({ cluster, blockers: [first, ...others] }: Explanation): string[] {
  if (!first) return [`Cluster ${cluster} is ready.`];
  const fields = {
    "Blocked by": first.object,
    Reason: first.reason,
    Since: first.since,
    "Public IP": first.publicIP,
    Why: first.message,
    Next: first.next,
  };
  const lines = Object.entries(fields).flatMap(([label, text]) =>
    (text?.split("\n") ?? []).map((line, index) => (index === 0 ? `${label}:` : "").padEnd(13) + line),
  );
  const rows = [...Map.groupBy(others, ({ reason }) => reason)].map(([reason, like]) => [
    reason,
    like.length > 1 ? `${like[0]?.object} and ${like.length - 1} more` : like[0]?.object,
  ]);
  return [
    `Cluster ${cluster} is not ready.`,
    "",
    ...lines,
    ...(rows.length > 0 ? ["", ...table(["AFTER THAT", "ON"], rows)] : []),
  ];
}
