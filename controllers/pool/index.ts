import { Controller, keyOf, type KubeObject } from "../../runtime/index.ts";
import { BY } from "../shared/caches.ts";
import type { Context, Runnable } from "../shared/context.ts";
import { hetznerMachinePools, type MachinePool, machinePools, ownerName } from "../shared/kinds.ts";
import { CLOUD_BACKOFF, reconcileObject } from "../shared/loop.ts";
import { wakeWithCluster } from "../shared/wake.ts";
import { applyPool, removePool } from "./reconcile.ts";

/** A pass looks at every member, so the changes of members within this time share one. */
const GATHER_MS = 250;

/** None while the feature gate is off. */
export function poolControllers(context: Context): Runnable[] {
  const { caches, options } = context;
  if (!caches.pools) return [];
  const { machinePools: owners, hetznerMachinePools: informer } = caches.pools;
  const reconciler = { resource: hetznerMachinePools, informer, apply: applyPool, remove: removePool };
  const controller = new Controller({
    ...context,
    name: "hetznermachinepool",
    backoff: CLOUD_BACKOFF,
    concurrency: options.poolConcurrency,
    resync: { periodMs: options.syncPeriodMs, keys: () => informer.keys() },
    reconcile: (key, signal) => reconcileObject(context, reconciler, key, signal),
  });

  const sibling = ({ metadata }: KubeObject, name = ""): string => keyOf({ namespace: metadata.namespace, name });
  const wake = (key: string): void => {
    if (informer.get(key)) controller.enqueueAfter(key, GATHER_MS);
  };
  const wakePoolOf = (owner: MachinePool | undefined): void => {
    if (owner) wake(sibling(owner, owner.spec.template.spec.infrastructureRef.name));
  };
  wakeWithCluster(context, informer, wake);
  owners.onChange(({ object, previous }) => [object, previous].forEach(wakePoolOf));
  caches.infraMachines.HetznerMachine.onChange(({ object }) =>
    wake(sibling(object, ownerName(object, hetznerMachinePools))),
  );
  caches.machines.onChange(({ object }) => wakePoolOf(owners.get(sibling(object, ownerName(object, machinePools)))));
  caches.secrets.onChange(({ key }) => owners.byIndex(BY.bootstrapData, key).forEach(wakePoolOf));
  return [controller];
}
