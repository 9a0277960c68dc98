import { exportBudgets } from "../../cloud-controller/telemetry/index.ts";
import type { Project } from "../../hetzner/project.ts";
import { whenAborted } from "../../lib/clock.ts";
import { Gauge } from "../../runtime/index.ts";
import type { Context, Runnable } from "../shared/framework/index.ts";
import { GAUGES } from "./gauges.ts";
import { timeProvisioning } from "./provisioning.ts";

/** Its gauges exist only while this manager leads with full caches, so that replicas do not count a thing twice. */
export function monitoring(context: Context): Runnable {
  const { registry, clock, caches, projects } = context;
  // No API names a project, and nothing of a token belongs in a label: the first cluster that uses it stands for it.
  const labelled = (project: Project): [string, Project] => [projects.holdersOf(project).toSorted()[0] ?? "", project];
  for (const informer of Object.values(caches.infraMachines)) informer.onChange(timeProvisioning(registry, clock));
  return {
    async run(signal) {
      exportBudgets(registry, () => projects.all().map(labelled), signal);
      for (const definition of GAUGES) {
        const { name, help, labelNames } = definition;
        const gauge: Gauge<string> = new Gauge({
          name,
          help,
          labelNames,
          registers: [registry],
          collect() {
            // What fails is tried again at the next scrape.
            for (const project of context.projects.all()) definition.refresh?.(project, signal).catch(() => {});
            gauge.reset();
            for (const [labels, value] of definition.read(context)) gauge.inc(labels, value);
          },
        });
      }
      await whenAborted(signal);
      for (const { name } of GAUGES) registry.removeSingleMetric(name);
    },
  };
}
