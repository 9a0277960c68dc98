import type { Resource } from "../../hetzner/wire.ts";
import { keyOf } from "../../runtime/index.ts";
import { callerFor } from "../shared/access/index.ts";
import { isActiveNow } from "../shared/framework/index.ts";
import { ageMs, confirmCommand, isLargeShare, listOf, unconfirmed } from "../shared/resources/index.ts";
import type { OrphanScope } from "./evidence.ts";
import { oldEnough, type OrphanKind, stillRemovable } from "./kinds.ts";

const CHECKS_NEEDED = 3;
const MINIMUM_AGE_MS = 15 * 60_000;

interface OrphanCandidate {
  /** Checks in a row that found it without an owner and idle. */
  checks: number;
  prepared?: boolean;
}

/** What is known of one cluster's orphans of one kind. Losing it, as in a restart, only starts the counts again. */
export class OrphanTracker {
  readonly kind: OrphanKind;
  #candidates = new Map<number, OrphanCandidate>();
  #halted = false;
  #failing = false;

  constructor(kind: OrphanKind) {
    this.kind = kind;
  }

  get size(): number {
    return this.#candidates.size;
  }

  /** If a check fails, every orphan's count of checks in a row starts again. */
  async check(scope: OrphanScope): Promise<void> {
    try {
      await this.#check(scope);
      this.#failing = false;
    } catch (error) {
      if (scope.signal.aborted) throw error;
      this.#restartCounts();
      const fields = { key: keyOf(scope.hetznerCluster), kind: this.kind.kind };
      if (!this.#failing) scope.context.logger.warn({ ...fields, err: error }, "Cannot check for orphans");
      this.#failing = true;
    }
  }

  async #check(scope: OrphanScope): Promise<void> {
    const all = this.kind.all(scope);
    const candidates = oldEnough(scope, all);
    const orphans = candidates.length > 0 ? await this.kind.ownerless(scope, candidates) : [];
    if (orphans.length > 0 && !(await isActiveNow(scope.context, scope, scope.signal))) return this.#restartCounts();
    const unconfirmedOrphans = unconfirmed(scope.hetznerCluster, orphans);
    const halted = isLargeShare(unconfirmedOrphans.length, all.length);
    if (halted && !this.#halted) this.#reportHalt(scope, unconfirmedOrphans);
    if (!halted) for (const orphan of orphans) if (!this.#candidates.has(orphan.id)) this.#reportFound(scope, orphan);
    this.#halted = halted;
    this.#candidates = new Map(orphans.map(({ id }) => [id, this.#candidates.get(id) ?? { checks: 0 }]));
    if (halted || orphans.length === 0 || scope.context.options.orphanCollector !== "enabled")
      return this.#restartCounts();

    const unprotected = orphans.filter(({ protection }) => !protection?.delete);
    const idle = new Set(await this.kind.idle(scope, unprotected));
    for (const orphan of orphans) {
      if (idle.has(orphan)) await this.#advance(scope, orphan);
      else this.#candidates.set(orphan.id, { checks: 0 });
    }
  }

  async #advance(scope: OrphanScope, orphan: Resource): Promise<void> {
    const { context, hetznerCluster, project, signal } = scope;
    const collection = project[this.kind.collection];
    const caller = callerFor(hetznerCluster, "background", signal);
    const fresh = await stillRemovable(collection, orphan, caller);
    const earlier = this.#candidates.get(orphan.id);
    const record: OrphanCandidate = fresh ? { ...earlier, checks: (earlier?.checks ?? 0) + 1 } : { checks: 0 };
    this.#candidates.set(orphan.id, record);
    if (!fresh || record.checks < CHECKS_NEEDED || ageMs(fresh, context.clock.wallTime()) < MINIMUM_AGE_MS) return;
    // The reads above can wait long for the budget, so the owner is looked for once more before the deletion.
    if (
      (await this.kind.ownerless(scope, [fresh])).length === 0 ||
      !(await isActiveNow(scope.context, scope, scope.signal))
    ) {
      record.checks = 0;
      return;
    }
    const urgent = callerFor(hetznerCluster, "urgent", signal);
    if (!record.prepared) {
      record.prepared = await this.kind.prepare?.(project, fresh, urgent);
      if (record.prepared) return;
    }
    await collection.delete(fresh.id, urgent);
    this.#candidates.delete(fresh.id);
    this.#say(scope, "OrphanDeleted", `Deleted the ${this.#describe(scope, fresh)}, which had no ${this.kind.owner}.`);
  }

  #restartCounts(): void {
    for (const id of this.#candidates.keys()) this.#candidates.set(id, { checks: 0 });
  }

  #reportFound(scope: OrphanScope, orphan: Resource): void {
    const next =
      scope.context.options.orphanCollector === "enabled"
        ? `It is deleted once ${CHECKS_NEEDED} checks in a row find it unused and unprotected.`
        : "If it is not needed, delete it in Hetzner, or run the manager with --orphan-collector=enabled.";
    const found = `The ${this.#describe(scope, orphan)} carries the cluster's ID and has no ${this.kind.owner}.`;
    this.#say(scope, "OrphanFound", `${found} ${next}`);
  }

  #reportHalt(scope: OrphanScope, unconfirmedOrphans: Resource[]): void {
    const { noun } = scope.project[this.kind.collection];
    this.#say(
      scope,
      "OrphanCollectorStopped",
      `Many ${noun}s have no ${this.kind.owner}, as after a restore from an old backup, so none is removed: ${listOf(unconfirmedOrphans)}. If nothing else manages them, run: ${confirmCommand(scope.hetznerCluster, unconfirmedOrphans)}`,
    );
  }

  #describe({ project }: OrphanScope, resource: Resource): string {
    return `${project[this.kind.collection].noun} ${listOf([resource])}`;
  }

  #say({ context, hetznerCluster }: OrphanScope, reason: string, message: string): void {
    context.events.warning(hetznerCluster, reason, message);
    context.logger.warn({ key: keyOf(hetznerCluster), reason }, message);
  }
}
