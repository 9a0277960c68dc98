import type { Resource } from "../../hetzner/wire.ts";
import { keyOf } from "../../runtime/index.ts";
import { callerFor } from "../shared/access.ts";
import { type Inquiry, isActive } from "./evidence.ts";
import { oldEnough, type Quarry, stillRemovable } from "./quarries.ts";
import { ageMs, confirmCommand, isLargeShare, listOf, unconfirmed } from "./strays.ts";

const CHECKS_NEEDED = 3;
const MINIMUM_AGE_MS = 15 * 60_000;

interface Case {
  /** Checks in a row that found it without an owner and idle. */
  checks: number;
  prepared?: boolean;
}

/** What is known of one cluster's orphans of one kind. Losing it, as in a restart, only starts the counts again. */
export class Docket {
  readonly quarry: Quarry<Resource>;
  #cases = new Map<number, Case>();
  #halted = false;
  #failing = false;

  constructor(quarry: Quarry<Resource>) {
    this.quarry = quarry;
  }

  get size(): number {
    return this.#cases.size;
  }

  /** A check that cannot be made breaks every run of checks. */
  async check(inquiry: Inquiry): Promise<void> {
    try {
      await this.#check(inquiry);
      this.#failing = false;
    } catch (error) {
      if (inquiry.signal.aborted) throw error;
      this.#restartCounts();
      const fields = { key: keyOf(inquiry.hetznerCluster), kind: this.quarry.collection(inquiry.project).kind };
      if (!this.#failing) inquiry.context.logger.warn({ ...fields, err: error }, "Cannot check for orphans");
      this.#failing = true;
    }
  }

  async #check(inquiry: Inquiry): Promise<void> {
    const all = this.quarry.all(inquiry);
    const candidates = oldEnough(inquiry, all);
    const orphans = candidates.length > 0 ? await this.quarry.ownerless(inquiry, candidates) : [];
    if (orphans.length > 0 && !(await isActive(inquiry))) return this.#restartCounts();
    const doubted = unconfirmed(inquiry.hetznerCluster, orphans);
    const halted = isLargeShare(doubted.length, all.length);
    if (halted && !this.#halted) this.#reportHalt(inquiry, doubted);
    if (!halted) for (const orphan of orphans) if (!this.#cases.has(orphan.id)) this.#reportFound(inquiry, orphan);
    this.#halted = halted;
    this.#cases = new Map(orphans.map(({ id }) => [id, this.#cases.get(id) ?? { checks: 0 }]));
    if (halted || orphans.length === 0 || inquiry.context.options.orphanCollector !== "enabled")
      return this.#restartCounts();

    const unprotected = orphans.filter(({ protection }) => !protection?.delete);
    const idle = new Set(await this.quarry.idle(inquiry, unprotected));
    for (const orphan of orphans) {
      if (idle.has(orphan)) await this.#advance(inquiry, orphan);
      else this.#cases.set(orphan.id, { checks: 0 });
    }
  }

  async #advance(inquiry: Inquiry, orphan: Resource): Promise<void> {
    const { context, hetznerCluster, project, signal } = inquiry;
    const collection = this.quarry.collection(project);
    const caller = callerFor(hetznerCluster, "background", signal);
    const fresh = await stillRemovable(collection, orphan, caller);
    const earlier = this.#cases.get(orphan.id);
    const record: Case = fresh ? { ...earlier, checks: (earlier?.checks ?? 0) + 1 } : { checks: 0 };
    this.#cases.set(orphan.id, record);
    if (!fresh || record.checks < CHECKS_NEEDED || ageMs(fresh, context.clock.now()) < MINIMUM_AGE_MS) return;
    // The reads above can wait long for the budget, so the last word is asked for again.
    if ((await this.quarry.ownerless(inquiry, [fresh])).length === 0 || !(await isActive(inquiry))) {
      record.checks = 0;
      return;
    }
    const urgent = callerFor(hetznerCluster, "urgent", signal);
    if (!record.prepared) {
      record.prepared = await this.quarry.prepare?.(inquiry, fresh, urgent);
      if (record.prepared) return;
    }
    await collection.delete(fresh.id, urgent);
    this.#cases.delete(fresh.id);
    this.#say(
      inquiry,
      "OrphanDeleted",
      `Deleted the ${this.#describe(inquiry, fresh)}, which had no ${this.quarry.owner}.`,
    );
  }

  #restartCounts(): void {
    for (const id of this.#cases.keys()) this.#cases.set(id, { checks: 0 });
  }

  #reportFound(inquiry: Inquiry, orphan: Resource): void {
    const next =
      inquiry.context.options.orphanCollector === "enabled"
        ? `It is deleted once ${CHECKS_NEEDED} checks in a row find it unused and unprotected.`
        : "If it is not needed, delete it in Hetzner, or run the manager with --orphan-collector=enabled.";
    const found = `The ${this.#describe(inquiry, orphan)} carries the cluster's ID and has no ${this.quarry.owner}.`;
    this.#say(inquiry, "OrphanFound", `${found} ${next}`);
  }

  #reportHalt(inquiry: Inquiry, doubted: Resource[]): void {
    const { noun } = this.quarry.collection(inquiry.project);
    this.#say(
      inquiry,
      "OrphanCollectorStopped",
      `Many ${noun}s have no ${this.quarry.owner}, as after a restore from an old backup, so none is removed: ${listOf(doubted)}. If nothing else manages them, run: ${confirmCommand(inquiry.hetznerCluster, doubted)}`,
    );
  }

  #describe({ project }: Inquiry, resource: Resource): string {
    return `${this.quarry.collection(project).noun} ${listOf([resource])}`;
  }

  #say({ context, hetznerCluster }: Inquiry, reason: string, message: string): void {
    context.events.warning(hetznerCluster, reason, message);
    context.logger.warn({ key: keyOf(hetznerCluster), reason }, message);
  }
}
