import { whenAborted } from "../../lib/clock.ts";
import { Gauge } from "../../runtime/index.ts";
import type { Context, Runnable } from "../shared/framework/index.ts";
import { GAUGES } from "./gauges.ts";
import { timeProvisioning } from "./provisioning.ts";

export { countRequests } from "./requests.ts";

/** Its gauges exist only while this manager leads with full caches, so that replicas do not count a thing twice. */
export function monitoring(context: Context): Runnable {
  const { registry, clock, caches } = context;
  for (const informer of Object.values(caches.infraMachines)) informer.onChange(timeProvisioning(registry, clock));
  return {
    async run(signal) {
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
