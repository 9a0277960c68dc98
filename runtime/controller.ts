import { setMaxListeners } from "node:events";
import { sleep, whenAborted } from "../lib/clock.ts";
import { controllerMetrics, type ControllerState } from "./controller-metrics.ts";
import { isConflict } from "./kube-error.ts";
import { isDefect, type Logger } from "./logger.ts";
import type { Registry } from "./metrics.ts";
import { type WorkItem, WorkQueue, type WorkQueueOptions } from "./work-queue.ts";

export interface ReconcileResult {
  requeueAfterMs?: number;
}

export interface ControllerOptions extends Omit<WorkQueueOptions, "onReady"> {
  /** The `controller` label of its metrics, such as the lower-case kind. Controllers may share one. */
  name: string;
  logger: Logger;
  registry: Registry;
  /** A rejection is logged and retried with backoff. The signal aborts when the controller stops. */
  reconcile: (key: string, signal: AbortSignal) => Promise<ReconcileResult | void>;
  /** Default 1. */
  concurrency?: number;
  /** Further workers for keys of priority 1 and above, which then start even when all others are stuck in slow work. */
  urgentConcurrency?: number;
  resync?: { periodMs: number; keys: () => Iterable<string> };
}

interface Run {
  startedAt: number;
  abort: AbortController;
  finished: Promise<void>;
}

/** Runs `reconcile` for each key that is added. Keys may be added before `run`. */
export class Controller {
  readonly #options: ControllerOptions;
  readonly #queue: WorkQueue;
  readonly #metrics: ReturnType<typeof controllerMetrics>;
  readonly #labels: { name: string; controller: string };
  readonly #runs = new Map<string, Run>();
  #started = false;
  #dispatching = false;

  constructor(options: ControllerOptions) {
    this.#options = options;
    this.#metrics = controllerMetrics(options.registry);
    this.#labels = { name: options.name, controller: options.name };
    this.#queue = new WorkQueue({
      ...options,
      priority: (key) => this.#classify(key, options.priority) ?? 0,
      lane: (key) => this.#classify(key, options.lane) ?? "",
      onReady: () => {
        this.#metrics.adds.inc(this.#labels);
        this.#dispatchSoon();
      },
    });
  }

  enqueue(key: string): void {
    this.#queue.add(key);
  }

  enqueueAfter(key: string, delayMs: number): void {
    this.#queue.addAfter(key, delayMs);
  }

  /** Works until the signal aborts, and resolves when the reconciles in progress have ended. It never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    const state = (): ControllerState => this.#state();
    const controller = this.#options.name;
    setMaxListeners(0, signal);
    for (const result of ["success", "error", "requeue", "requeue_after"]) {
      this.#metrics.reconciles.inc({ controller, result }, 0);
    }
    for (const counter of [this.#metrics.errors, this.#metrics.panics]) counter.inc({ controller }, 0);
    this.#metrics.running.add(state);
    this.#started = true;
    this.#dispatchSoon();
    await Promise.all([this.#resync(signal), whenAborted(signal)]);
    this.#queue.close();
    for (const run of this.#runs.values()) run.abort.abort(signal.reason);
    await Promise.all([...this.#runs.values()].map((run) => run.finished));
    this.#metrics.running.delete(state);
  }

  async #resync(signal: AbortSignal): Promise<void> {
    const { resync, clock, logger } = this.#options;
    if (!resync) return;
    for (;;) {
      await sleep(clock, resync.periodMs, signal);
      if (signal.aborted) return;
      try {
        for (const key of resync.keys()) this.enqueue(key);
      } catch (error) {
        logger.error({ err: error, controller: this.#options.name }, "Resync failed");
      }
    }
  }

  /** Waits a turn of the event loop, so that a burst of events is one reconcile and a long queue cannot starve I/O. */
  #dispatchSoon(): void {
    if (!this.#started || this.#dispatching) return;
    this.#dispatching = true;
    setImmediate(() => {
      this.#dispatching = false;
      const { concurrency = 1, urgentConcurrency = 0, clock } = this.#options;
      while (this.#runs.size < concurrency + urgentConcurrency) {
        const item = this.#queue.take(this.#runs.size < concurrency ? undefined : 1);
        if (!item) return;
        // A signal per reconcile, so that whatever listens to it is freed with it.
        const abort = new AbortController();
        setMaxListeners(0, abort.signal);
        const finished = this.#work(item, abort.signal).then(() => this.#finish(item.key));
        this.#runs.set(item.key, { startedAt: clock.now(), abort, finished });
      }
    });
  }

  #finish(key: string): void {
    this.#runs.delete(key);
    this.#queue.done(key);
    this.#dispatchSoon();
  }

  async #work({ key, addedAt }: WorkItem, signal: AbortSignal): Promise<void> {
    const { clock, reconcile, name: controller } = this.#options;
    const startedAt = clock.now();
    this.#metrics.queueTime.observe(this.#labels, (startedAt - addedAt) / 1000);
    let result: string;
    try {
      const delayMs = (await reconcile(key, signal))?.requeueAfterMs;
      this.#queue.forget(key);
      if (delayMs !== undefined) this.#queue.addAfter(key, delayMs);
      result = delayMs === undefined ? "success" : "requeue_after";
    } catch (error) {
      if (signal.aborted) return;
      result = this.#retry(key, error);
    }
    const seconds = (clock.now() - startedAt) / 1000;
    this.#metrics.reconciles.inc({ controller, result });
    this.#metrics.time.observe({ controller }, seconds);
    this.#metrics.workTime.observe(this.#labels, seconds);
  }

  #retry(key: string, error: unknown): "requeue" | "error" {
    const { logger, name: controller } = this.#options;
    const fields = { controller, key, err: error, retryInMs: Math.round(this.#queue.retry(key)) };
    this.#metrics.retries.inc(this.#labels);
    if (isConflict(error)) {
      logger.debug(fields, "The object changed during its reconcile");
      return "requeue";
    }
    logger.error(fields, "Reconcile failed");
    this.#metrics.errors.inc({ controller });
    if (isDefect(error)) this.#metrics.panics.inc({ controller });
    return "error";
  }

  #classify<R>(key: string, classify: ((key: string) => R) | undefined): R | undefined {
    try {
      return classify?.(key);
    } catch (error) {
      this.#options.logger.error(
        { err: error, controller: this.#options.name, key },
        "Cannot place a key in the queue",
      );
      return undefined;
    }
  }

  #state(): ControllerState {
    const { name, concurrency = 1, clock } = this.#options;
    const runningSeconds = [...this.#runs.values()].map((run) => (clock.now() - run.startedAt) / 1000);
    return { name, concurrency, runningSeconds, waiting: this.#queue.waiting() };
  }
}
