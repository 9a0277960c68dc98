import { isRecord } from "../../lib/json.ts";
import type { Fault, Project } from "../../simulator/index.ts";

/** Until the fault is cleared, every reply that holds a resource of that name shows it with `fields`. Use one per kind. */
export function garble({ faults }: Project, kind: string, names: string | string[], fields: object): Fault {
  const edit = (body: Record<string, unknown>): void => {
    for (const item of [body[kind], body[`${kind}s`]].flat().filter(isRecord))
      if ([names].flat().includes(String(item.name))) Object.assign(item, fields);
  };
  return faults.alter("*", edit, { times: Infinity, when: ({ path }) => path.startsWith(`/${kind}s`) });
}
