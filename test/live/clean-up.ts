import { setTimeout as sleep } from "node:timers/promises";
import { SETTLE_MS } from "../../hetzner/once.ts";
import { LABEL } from "../../hetzner/ownership.ts";
import type { Resource } from "../../hetzner/wire.ts";
import { RUN_LABEL, type Session } from "./session.ts";

/** What costs money goes first. */
const KINDS = ["servers", "load_balancers", "firewalls", "placement_groups", "networks", "ssh_keys"];

export interface Patience {
  /** How long a create whose reply was lost may take to show in a list. */
  settleMs: number;
  giveUpMs: number;
}

/**
 * Deletes what this run's requests created and whatever carries its label or its cluster's, until a whole round finds nothing.
 * Returns what may be left.
 */
export async function cleanUp(
  session: Session,
  { settleMs, giveUpMs }: Patience = { settleMs: SETTLE_MS, giveUpMs: 5 * 60_000 },
): Promise<string[]> {
  const deadlineMs = Date.now() + giveUpMs;
  for (let delayMs = 100; ; delayMs = Math.min(delayMs * 2, 8000)) {
    const isSettled = Date.now() > session.unclearAtMs + settleMs;
    const left: string[] = [];
    for (const kind of KINDS)
      left.push(...(await sweep(session, kind).catch(() => [`/${kind} (Hetzner did not answer)`])));
    if ((left.length === 0 && isSettled) || Date.now() > deadlineMs) return left;
    await sleep(delayMs);
  }
}

/** The paths of what carries this label. Throws if Hetzner gives no list. */
async function findLabelled(session: Session, kind: string, key: string, value: string): Promise<string[]> {
  const listed = (await session.send(`GET /${kind}?label_selector=${encodeURIComponent(`${key}=${value}`)}`)).body[
    kind
  ];
  if (!Array.isArray(listed)) throw new Error(`/${kind} could not be listed`);
  // The label is looked at again, so that not even an ignored selector could lead to someone else's resource.
  return (listed as Resource[]).filter(({ labels }) => labels[key] === value).map(({ id }) => `/${kind}/${id}`);
}

/** What caphz has made for the run's cluster and not deleted. */
export async function resourcesOfCluster(session: Session): Promise<string[]> {
  const found = KINDS.map((kind) => findLabelled(session, kind, LABEL.cluster, session.clusterName));
  return (await Promise.all(found)).flat();
}

/** Something counts as left until its deletion is answered with 404. */
async function sweep(session: Session, kind: string): Promise<string[]> {
  const left: string[] = [];
  for (const [key, value] of Object.entries({ [RUN_LABEL]: session.runID, [LABEL.cluster]: session.clusterName })) {
    await findLabelled(session, kind, key, value).then(
      (paths) => paths.forEach((path) => session.created.add(path)),
      () => left.splice(0, 1, `/${kind} (could not be listed)`),
    );
  }
  for (const path of session.created) {
    if (!path.startsWith(`/${kind}/`)) continue;
    if ((await session.send(`DELETE ${path}`)).code === "not_found") session.created.delete(path);
    else left.push(path);
  }
  return left;
}
