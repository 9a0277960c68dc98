import { isDeepStrictEqual } from "node:util";
import type { Caller } from "../../hetzner/budget.ts";
import { unless } from "../../hetzner/errors.ts";
import type { Project } from "../../hetzner/project.ts";
import type { Labels, Resource } from "../../hetzner/wire.ts";
import type { Clock } from "../../lib/clock.ts";
import { isLabelValue } from "../../lib/label-syntax.ts";
import { MACHINE_LABEL } from "./names.ts";
import type { Survey } from "./survey.ts";

export interface Relabelling {
  readonly kind: keyof Survey;
  readonly resource: Resource;
  readonly change: (labels: Labels) => Labels;
}

/** A write replaces all labels, so it may build only on a recent read. */
const FRESH_MS = 60_000;
/** A batch is small enough for a throttled budget to write it within `FRESH_MS`. */
const BATCH = 25;

/**
 * Costs one write for each resource that differs. Where the budget has stretched the work, servers are listed again,
 * a batch to a request, so that a label that someone has set meanwhile is kept.
 */
export async function relabel(
  { project, caller, clock }: { project: Project; caller: Caller; clock: Clock },
  all: readonly Relabelling[],
  readAtMs: number,
): Promise<void> {
  const differing = all.filter(({ resource, change }) => !isDeepStrictEqual(change(resource.labels), resource.labels));
  for (let start = 0; start < differing.length; start += BATCH) {
    const batch = differing.slice(start, start + BATCH);
    const fresh =
      clock.now() - readAtMs < FRESH_MS ? batch.map(({ resource }) => resource) : await relist(project, batch, caller);
    for (const { kind, resource, change } of batch) {
      const current = fresh.find(({ id }) => id === resource.id);
      const update = current ? { labels: change(current.labels) } : { relabel: change };
      await unless<Resource>(["not_found"], project[kind].update(resource.id, update, caller));
    }
  }
}

async function relist({ servers }: Project, batch: readonly Relabelling[], caller: Caller): Promise<Resource[]> {
  const names = batch.flatMap(({ resource }) => resource.labels[MACHINE_LABEL] || []).filter(isLabelValue);
  return names.length > 0 ? servers.search({ label_selector: `${MACHINE_LABEL} in (${names.join(",")})` }, caller) : [];
}
