import { Counter, Gauge, Histogram, perRegistry } from "./metrics.ts";
import type { WorkItem } from "./work-queue.ts";

export interface ControllerState {
  name: string;
  concurrency: number;
  /** How long each reconcile in progress has run. */
  runningSeconds: number[];
  waiting: Iterable<WorkItem>;
}

const buckets = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];
const controllerLabels = ["controller"];
const queueLabels = ["name", "controller"];

/** The metrics of controller-runtime. Gauges are read from the running controllers, and summed over those that share a name. */
export const controllerMetrics = perRegistry((registers) => {
  const running = new Set<() => ControllerState>();
  const counter = (name: string, help: string, labelNames: string[]): Counter<string> =>
    new Counter({ name, help, labelNames, registers });
  const histogram = (name: string, help: string, labelNames: string[]): Histogram<string> =>
    new Histogram({ name, help, labelNames, buckets, registers });
  const gauge = (
    name: string,
    help: string,
    labelNames: string[],
    read: (gauge: Gauge<string>, states: ControllerState[], name: string) => void,
  ): Gauge<string> =>
    new Gauge<string>({
      name,
      help,
      labelNames,
      registers,
      collect() {
        this.reset();
        const states = [...running].map((state) => state());
        for (const [controller, group] of Map.groupBy(states, (state) => state.name)) read(this, group, controller);
      },
    });

  gauge("controller_runtime_max_concurrent_reconciles", "Workers.", controllerLabels, (metric, states, controller) =>
    metric.set({ controller }, sum(states.map((state) => state.concurrency))),
  );
  gauge("controller_runtime_active_workers", "Busy workers.", controllerLabels, (metric, states, controller) =>
    metric.set({ controller }, ages(states).length),
  );
  gauge("workqueue_unfinished_work_seconds", "Time spent on work in progress.", queueLabels, (metric, states, name) =>
    metric.set({ name, controller: name }, sum(ages(states))),
  );
  gauge("workqueue_longest_running_processor_seconds", "Age of the oldest work.", queueLabels, (metric, states, name) =>
    metric.set({ name, controller: name }, Math.max(0, ...ages(states))),
  );
  gauge("workqueue_depth", "Keys that wait for a worker.", [...queueLabels, "priority"], (metric, states, name) => {
    metric.set({ name, controller: name, priority: 0 }, 0);
    for (const state of states)
      for (const { priority } of state.waiting) metric.inc({ name, controller: name, priority });
  });
  return {
    running,
    reconciles: counter("controller_runtime_reconcile_total", "Reconciles by result.", ["controller", "result"]),
    errors: counter("controller_runtime_reconcile_errors_total", "Failed reconciles.", controllerLabels),
    panics: counter("controller_runtime_reconcile_panics_total", "Reconciles that hit a defect.", controllerLabels),
    time: histogram("controller_runtime_reconcile_time_seconds", "Time per reconcile.", controllerLabels),
    adds: counter("workqueue_adds_total", "Keys added.", queueLabels),
    retries: counter("workqueue_retries_total", "Keys added again after a failure.", queueLabels),
    queueTime: histogram("workqueue_queue_duration_seconds", "Time that a key waits for a worker.", queueLabels),
    workTime: histogram("workqueue_work_duration_seconds", "Time that a worker spends on a key.", queueLabels),
  };
});

function ages(states: ControllerState[]): number[] {
  return states.flatMap((state) => state.runningSeconds);
}

function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
