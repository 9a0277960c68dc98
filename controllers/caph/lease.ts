import type { Clock } from "../../lib/clock.ts";
import { Informer, type InformerOptions, keyOf, type KubeClient, type Logger } from "../../runtime/index.ts";
import { type Lease, leases } from "../../runtime/leader-election.ts";
import { CAPH_LEASE } from "./names.ts";

/** CAPH's own lease duration. A Lease that was given up counts this long too, as another replica takes it at once. */
const SHORTEST_SILENCE_MS = 15_000;
/** No difference between two clocks explains a renewal this old. */
const LONG_AGO_MS = 60 * 60_000;

/** CAPH's Lease in every namespace. The manager's role allows no other selection. */
export const CAPH_LEASES = {
  namespace: undefined,
  fieldSelector: `metadata.name=${CAPH_LEASE}`,
  indexes: {},
} satisfies Partial<InformerOptions<Lease>>;

type Source = Pick<Informer<Lease>, "onChange" | "current">;

/** Tells whether a CAPH manager leads. One has stopped when we have seen its Lease stay as it is for a whole term. */
export class CaphLeaders {
  readonly #source: Source;
  readonly #clock: Clock;
  readonly #terms = new Map<string, { namespace: string; cancel: () => void }>();
  readonly #listeners: (() => void)[] = [];

  constructor(source: Source, clock: Clock) {
    this.#source = source;
    this.#clock = clock;
    source.onChange(({ type, object }) => {
      const renewedMs = Date.parse(object.spec?.renewTime ?? "");
      if (type === "added" && clock.wallTime() - renewedMs > LONG_AGO_MS) return;
      const termMs = type === "deleted" ? 0 : (object.spec?.leaseDurationSeconds ?? 0) * 1000;
      this.#extend(object, Math.max(termMs, SHORTEST_SILENCE_MS));
    });
  }

  /** The namespaces in which one leads. */
  get namespaces(): string[] {
    return [...this.#terms.values()].map(({ namespace }) => namespace).toSorted();
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** Cancels the timers. Whoever led still counts as leading. */
  close(): void {
    for (const { cancel } of this.#terms.values()) cancel();
  }

  #extend(lease: Lease, termMs: number): void {
    const key = keyOf(lease);
    const earlier = this.#terms.get(key);
    earlier?.cancel();
    const cancel = this.#clock.setTimer(termMs, () => {
      // While the watch is broken, a Lease that looks unchanged may have been renewed.
      if (!this.#source.current) return this.#extend(lease, SHORTEST_SILENCE_MS);
      this.#terms.delete(key);
      this.#notify();
    });
    this.#terms.set(key, { namespace: lease.metadata.namespace ?? "", cancel });
    if (!earlier) this.#notify();
  }

  #notify(): void {
    for (const listener of this.#listeners) listener();
  }
}

/** For work that runs apart from the controllers. Resolves when no CAPH manager leads, or when the signal aborts. */
export async function untilCaphStops(
  { kube, clock, logger }: { kube: KubeClient; clock: Clock; logger: Logger },
  signal: AbortSignal,
): Promise<void> {
  const informer = new Informer({ kube, clock, logger, resource: leases, ...CAPH_LEASES });
  const leaders = new CaphLeaders(informer, clock);
  const stopped = new AbortController();
  const check = (): void => {
    if (leaders.namespaces.length === 0) stopped.abort();
  };
  leaders.onChange(check);
  informer.synced.then(check, () => {});
  await informer.run(AbortSignal.any([signal, stopped.signal]));
  leaders.close();
}
