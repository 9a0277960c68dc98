import { Counter, Gauge, Histogram, Registry } from "@prometheus-io/client";

export { Counter, Gauge, Histogram, Registry };

/** Wraps a function that defines metrics, so that everything on one registry shares one set of them. */
export function perRegistry<T>(define: (registers: Registry[]) => T): (registry: Registry) => T {
  const defined = new WeakMap<Registry, T>();
  return (registry) => {
    const metrics = defined.get(registry) ?? define([registry]);
    defined.set(registry, metrics);
    return metrics;
  };
}
