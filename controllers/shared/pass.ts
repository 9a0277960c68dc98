import { isDeepStrictEqual } from "node:util";
import { FINALIZER } from "../../api/names.ts";
import { HetznerError } from "../../hetzner/errors.ts";
import {
  type Condition,
  type ConditionStatus,
  getCondition,
  type Informer,
  keyOf,
  type KubeObject,
} from "../../runtime/index.ts";
import { removeCondition, type Resource, setCondition } from "../../runtime/index.ts";
import type { Context } from "./context.ts";
import { setbackOf } from "./failures.ts";
import type { Reason, Result, Setback } from "./reasons.ts";

export interface Reconciled extends KubeObject {
  status?: { conditions?: Condition[]; observedGeneration?: number };
}

/** Where the objects of a kind are written and cached. */
export interface Home<T extends KubeObject> {
  resource: Resource<T>;
  informer: Informer<T>;
}

export interface Change {
  /** True adds our finalizer, false removes it. */
  finalizer?: boolean;
  /** Other finalizers to add. */
  addFinalizers?: readonly string[];
  /** Other finalizers to remove. */
  dropFinalizers?: readonly string[];
  /** Null removes an annotation, but one of `STATE` is removed by the empty string. */
  annotations?: Record<string, string | null>;
  /** Top-level fields to set. */
  spec?: Record<string, unknown>;
}

/** One reconcile of one object: the latest state that we know of it, and the status that the steps build up. */
export class Pass<T extends Reconciled> {
  readonly context: Context;
  readonly signal: AbortSignal;
  /** Steps change this. It is written once, at the end, and only if it differs. */
  readonly status: NonNullable<T["status"]>;
  requeueAfterMs: number | undefined;
  /** The first failure that the work queue should back off from. */
  failure: unknown;
  readonly #home: Home<T>;
  #statusAtStart: Record<string, unknown>;
  #object: T;
  #generation: number | undefined;

  constructor(context: Context, home: Home<T>, object: T, signal: AbortSignal) {
    this.context = context;
    this.signal = signal;
    this.#home = home;
    this.#object = object;
    this.#generation = object.metadata.generation;
    this.#statusAtStart = object.status ?? {};
    this.status = structuredClone(this.#statusAtStart) as NonNullable<T["status"]>;
  }

  get object(): T {
    return this.#object;
  }

  /** The generation that this pass has acted on. */
  get generation(): number | undefined {
    return this.#generation;
  }

  requeueAfter(delayMs: number | undefined): void {
    if (delayMs !== undefined) this.requeueAfterMs = Math.min(this.requeueAfterMs ?? Infinity, Math.max(1, delayMs));
  }

  /** Writes metadata and spec at once, if anything differs. It fails with a conflict when the cache was stale. */
  async store({
    finalizer,
    addFinalizers = [],
    dropFinalizers = [],
    annotations = {},
    spec = {},
  }: Change): Promise<void> {
    const { metadata, spec: current = {} } = this.#object as T & { spec?: Record<string, unknown> };
    const had = metadata.finalizers ?? [];
    const finalizers = had.filter(
      (each) => !dropFinalizers.includes(each) && (each !== FINALIZER || finalizer !== false),
    );
    if (finalizer && !had.includes(FINALIZER) && !metadata.deletionTimestamp) finalizers.push(FINALIZER);
    finalizers.push(...addFinalizers.filter((each) => !had.includes(each)));
    const same =
      isDeepStrictEqual(finalizers, had) &&
      Object.entries(annotations).every(([key, value]) => (metadata.annotations?.[key] || null) === (value || null)) &&
      Object.entries(spec).every(([field, value]) => isDeepStrictEqual(current[field], value));
    if (same) return;
    const patch = {
      metadata: {
        resourceVersion: metadata.resourceVersion,
        annotations,
        ...(!isDeepStrictEqual(finalizers, had) && { finalizers }),
      },
      ...(Object.keys(spec).length > 0 && { spec }),
    };
    await this.#patch(patch);
    this.#generation = this.#object.metadata.generation;
  }

  condition(type: string): Condition | undefined {
    return getCondition(this.status.conditions, type);
  }

  setCondition(type: string, status: ConditionStatus, reason: Reason, message = ""): void {
    const update = { type, status, reason, message, observedGeneration: this.#generation };
    this.status.conditions = setCondition(this.status.conditions, update, this.context.clock.now());
  }

  removeCondition(type: string): void {
    this.status.conditions = removeCondition(this.status.conditions, type);
  }

  /** Shows an outcome as a condition. A passing setback leaves a True condition as it is. */
  report(type: string, outcome: Result<unknown>): void {
    if (outcome.state === "ready") return this.setCondition(type, "True", "Ready");
    this.requeueAfter(outcome.retryAfterMs);
    if (outcome.passing && this.condition(type)?.status === "True") return;
    this.setCondition(type, "False", outcome.reason, outcome.message);
  }

  /** Runs a step, and turns a failed Hetzner request into its outcome, so that the other steps still run. */
  async attempt<Status>(step: () => Promise<Result<Status>>): Promise<Result<Status>> {
    try {
      return await step();
    } catch (error) {
      if (!(error instanceof HetznerError) || this.signal.aborted) throw error;
      const setback: Setback = setbackOf(error);
      if (setback.retryAfterMs === undefined) this.failure ??= error;
      else if (error.status)
        this.context.logger.warn(
          { key: keyOf(this.#object), kind: this.#object.kind, err: error },
          "Hetzner refused a request",
        );
      return { ...setback, passing: setback.state === "waiting" };
    }
  }

  /** Runs a step and shows its outcome as the condition `type`. */
  async step<Status>(type: string, step: () => Promise<Result<Status>>): Promise<Result<Status>> {
    const outcome = await this.attempt(step);
    this.report(type, outcome);
    return outcome;
  }

  /** Writes the fields of the status that this pass changed, and leaves other writers' alone. */
  async writeStatus(): Promise<void> {
    const written = JSON.parse(JSON.stringify(this.status)) as Record<string, unknown>;
    const status = mergePatchOf(this.#statusAtStart, written);
    if (status !== undefined) await this.#patch({ metadata: { uid: this.#object.metadata.uid }, status }, "status");
    this.#statusAtStart = written;
  }

  async #patch(patch: object, subresource?: string): Promise<void> {
    const { resource, informer } = this.#home;
    const write = this.context.kube.mergePatch(resource, this.#object.metadata, patch, {
      subresource,
      signal: this.signal,
    });
    this.#object = await informer.track(keyOf(this.#object), write);
  }
}

/** Undefined when nothing differs. */
function mergePatchOf(before: unknown, after: unknown): unknown {
  if (isDeepStrictEqual(before, after)) return undefined;
  if (!isMap(before) || !isMap(after)) return after ?? null;
  const fields = new Set([...Object.keys(before), ...Object.keys(after)]);
  return Object.fromEntries([...fields].map((field) => [field, mergePatchOf(before[field], after[field])]));
}

function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
