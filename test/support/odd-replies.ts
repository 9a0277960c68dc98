import { isRecord } from "../../lib/json.ts";
import type { Fault, Project } from "../../simulator/index.ts";

/** Until the fault is cleared, every reply that holds the resource of this name shows it with `fields`. */
export function garble({ faults }: Project, kind: string, name: string, fields: object): Fault {
  const edit = (body: Record<string, unknown>): void => {
    for (const item of [body[kind], body[`${kind}s`]].flat().filter(isRecord))
      if (item.name === name) Object.assign(item, fields);
  };
  return faults.alter("*", edit, { times: Infinity, when: ({ path }) => path.startsWith(`/${kind}s`) });
}
