import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { type Clock, sleep, systemClock } from "../lib/clock.ts";
import type { KubeClient } from "./kube-client.ts";
import { isConflict } from "./kube-error.ts";
import type { Logger } from "./logger.ts";
import { Gauge, perRegistry, type Registry } from "./metrics.ts";
import type { KubeObject, ObjectRef, Resource } from "./objects.ts";

export interface Lease extends KubeObject {
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

export const leases: Resource<Lease> = {
  group: "coordination.k8s.io",
  version: "v1",
  plural: "leases",
  kind: "Lease",
  namespaced: true,
};

export interface LeaderElectionOptions {
  /** A client without a write fence. */
  kube: Pick<KubeClient, "get" | "create" | "update">;
  lease: ObjectRef;
  logger: Logger;
  registry: Registry;
  /** How long the others wait for a silent leader. */
  leaseDurationMs: number;
  /** How long a leader acts after a renewal. The rest of the lease is for its last writes to arrive. */
  renewDeadlineMs: number;
  retryPeriodMs: number;
  identity?: string;
  /** Default: real time. */
  clock?: Clock;
}

const statusMetric = perRegistry(
  (registers) =>
    new Gauge({
      name: "leader_election_master_status",
      help: "1 while this process holds the Lease.",
      labelNames: ["name"],
      registers,
    }),
);

/** One term of office: `acquire`, `hold`, `release`. A term that has ended never resumes. */
export class LeaderElection {
  readonly #options: LeaderElectionOptions;
  readonly #clock: Clock;
  readonly #identity: string;
  /** When the last successful renewal was begun. */
  #renewed: { at: number; wallTime: number } | undefined;
  #ended = false;
  /** When another's Lease lapses if it stays at this version. The other's clock is never trusted. */
  #rival: { version: string; freeAt: number } | undefined;

  constructor(options: LeaderElectionOptions) {
    this.#options = options;
    this.#clock = options.clock ?? systemClock;
    this.#identity = options.identity ?? `${hostname()}_${randomUUID()}`;
    this.#report(0);
  }

  /**
   * Reads the time on each call, because a frozen process runs no timers. Only wall time passes while a machine is
   * suspended, which looks the same as a date that was set forward. After either, writes wait for the next renewal.
   */
  isLeader(): boolean {
    const ageMs = this.#clock.wallTime() - (this.#renewed?.wallTime ?? -Infinity);
    return this.#isInOffice() && ageMs < this.#options.renewDeadlineMs;
  }

  /** Resolves to true once the Lease is ours, or to false when the signal aborts. */
  async acquire(signal: AbortSignal): Promise<boolean> {
    while (!signal.aborted) {
      if (await this.#attempt(signal)) {
        this.#report(1);
        return true;
      }
      await sleep(this.#clock, this.#options.retryPeriodMs * (1 + 0.2 * Math.random()), signal);
    }
    return false;
  }

  /** Renews until the signal aborts. Rejects as soon as the Lease is lost. */
  async hold(signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(this.#clock, Math.min(this.#options.retryPeriodMs, this.#remainingMs()), signal);
      if (signal.aborted) return;
      if (this.#isInOffice()) await this.#attempt(signal);
      if (!this.#isInOffice()) break;
    }
    this.#report(0);
    const { namespace, name } = this.#options.lease;
    throw new Error(`Lost the Lease ${namespace}/${name}: it was taken, or could not be renewed in time`);
  }

  /** Lets another replica take over at once. Call it only after all work has stopped. */
  async release(): Promise<void> {
    const { kube, lease: ref, logger, retryPeriodMs: deadlineMs } = this.#options;
    const wasLeader = this.#isInOffice();
    this.#ended = true;
    this.#report(0);
    // A renewal that was cut off may still land between the read and the write.
    for (let attempt = 0; wasLeader && attempt < 2; attempt++) {
      try {
        const lease = await kube.get(leases, ref, { deadlineMs });
        if (lease?.spec?.holderIdentity !== this.#identity) return;
        const spec = { ...lease.spec, holderIdentity: "", leaseDurationSeconds: 1, renewTime: microTime() };
        await kube.update(leases, { ...lease, spec }, { deadlineMs });
        return;
      } catch (error) {
        if (isConflict(error)) continue;
        return logger.warn({ err: error }, "Cannot release the Lease, so it will expire");
      }
    }
  }

  #isInOffice(): boolean {
    if (!this.#renewed) return false;
    this.#ended ||= this.#clock.now() - this.#renewed.at >= this.#options.renewDeadlineMs;
    return !this.#ended;
  }

  async #attempt(signal: AbortSignal): Promise<boolean> {
    const { kube, lease: ref, logger } = this.#options;
    const call = (): { signal: AbortSignal; deadlineMs: number } => ({
      signal,
      deadlineMs: Math.min(this.#options.renewDeadlineMs / 2, this.#remainingMs()),
    });
    try {
      const lease = await kube.get(leases, ref, call());
      // After a suspension, only our own name in the Lease shows that nobody else has led meanwhile.
      const interrupted = this.#renewed && !this.isLeader() && lease?.spec?.holderIdentity !== this.#identity;
      if (interrupted || !this.#isFree(lease)) {
        this.#ended ||= this.#renewed !== undefined;
        return false;
      }
      if (this.#renewed && !this.#isInOffice()) return false;
      const begun = { at: this.#clock.now(), wallTime: this.#clock.wallTime() };
      const claim = { metadata: lease?.metadata ?? ref, spec: this.#claim(lease) };
      await (lease ? kube.update(leases, claim, call()) : kube.create(leases, claim, call()));
      if (this.#renewed && !this.#isInOffice()) return false;
      this.#renewed = begun;
      this.#rival = undefined;
      return true;
    } catch (error) {
      if (!signal.aborted) logger[isConflict(error) ? "debug" : "warn"]({ err: error }, "Cannot claim the Lease");
      return false;
    }
  }

  #isFree(lease: Lease | undefined): boolean {
    const now = this.#clock.now();
    // The holder of a deleted Lease does not know yet, and still acts.
    if (!lease) return now >= (this.#rival?.freeAt ?? now);
    const { holderIdentity, leaseDurationSeconds } = lease.spec ?? {};
    if (!holderIdentity || holderIdentity === this.#identity) return true;
    const version = lease.metadata.resourceVersion ?? "";
    if (version !== this.#rival?.version) {
      const durationMs = leaseDurationSeconds ? leaseDurationSeconds * 1000 : this.#options.leaseDurationMs;
      this.#rival = { version, freeAt: now + durationMs };
    }
    return now >= this.#rival.freeAt;
  }

  #claim(lease: Lease | undefined): Lease["spec"] {
    const now = microTime();
    const kept = lease?.spec?.holderIdentity === this.#identity;
    return {
      holderIdentity: this.#identity,
      leaseDurationSeconds: Math.ceil(this.#options.leaseDurationMs / 1000),
      acquireTime: kept ? lease?.spec?.acquireTime : now,
      renewTime: now,
      leaseTransitions: (lease?.spec?.leaseTransitions ?? 0) + (kept || !lease ? 0 : 1),
    };
  }

  #remainingMs(): number {
    if (!this.#renewed) return Infinity;
    return Math.max(1, this.#renewed.at + this.#options.renewDeadlineMs - this.#clock.now());
  }

  #report(status: 0 | 1): void {
    statusMetric(this.#options.registry).set({ name: this.#options.lease.name }, status);
  }
}

/** The API server demands six fractional digits. */
function microTime(): string {
  return new Date().toISOString().replace("Z", "000Z");
}
