import type { HetznerRemediation } from "../../api/v1beta2/index.ts";
import { Controller, keyOf } from "../../runtime/index.ts";
import type { Context, Runnable } from "../shared/context.ts";
import { type Machine, ours } from "../shared/kinds.ts";
import { CLOUD_BACKOFF, reconcileObject } from "../shared/loop.ts";
import { wakeWithCluster } from "../shared/wake.ts";
import { applyRemediation } from "./reconcile.ts";

export function remediationControllers(context: Context): Runnable[] {
  return (["HetznerRemediation", "HCloudRemediation"] as const).map((kind) => {
    const { caches, options } = context;
    const resource = ours<HetznerRemediation>(kind);
    const informer = caches.add(resource);
    const controller = new Controller({
      ...context,
      name: kind.toLowerCase(),
      backoff: CLOUD_BACKOFF,
      concurrency: options.machineConcurrency,
      resync: { periodMs: options.syncPeriodMs, keys: () => informer.keys() },
      reconcile: (key, signal) =>
        reconcileObject(context, { resource, informer, apply: applyRemediation }, key, signal),
    });

    // A health check gives its request the Machine's name.
    const wakeRequestOf = (machine: Machine | undefined): void => {
      if (machine && informer.get(keyOf(machine))) controller.enqueue(keyOf(machine));
    };
    wakeWithCluster(context, informer, (key) => controller.enqueue(key));
    caches.machines.onChange(({ object }) => wakeRequestOf(object));
    for (const infraMachines of Object.values(caches.infraMachines)) {
      infraMachines.onChange(({ object }) => wakeRequestOf(caches.machineOf(object)));
    }
    return controller;
  });
}
