import { FINALIZER } from "../../api/names.ts";
import type { HetznerMachine } from "../../api/v1beta2/index.ts";
import { selectorOf } from "../../hetzner/ownership.ts";
import { type Change, keyOf, type ReconcileResult } from "../../runtime/index.ts";
import { accessMachine, callerFor, labelsOf } from "../shared/access/index.ts";
import { type Context, holdOn, intentOf, isActiveNow } from "../shared/framework/index.ts";
import {
  annotation,
  clusterKeyOf,
  infraMachines,
  isDeleting,
  type MachineKind,
  STATE,
} from "../shared/objects/index.ts";
import { isBooting } from "../shared/server/index.ts";

const AGAIN = { requeueAfterMs: 15_000 };

/**
 * The API server looks for finalizers only at the start of a deletion. One that is added during it is accepted and
 * holds nothing, so a create goes out for a machine that no longer exists. This removes what that create made.
 */
export class Abandoned {
  readonly #context: Context;
  readonly #kind: MachineKind;
  readonly #machines = new Map<string, HetznerMachine>();

  constructor(context: Context, kind: MachineKind) {
    this.#context = context;
    this.#kind = kind;
  }

  /** True when the change is such a deletion. A later machine of the same name takes the server over. */
  note({ type, key, object }: Change<HetznerMachine>): boolean {
    this.#machines.delete(key);
    if (type !== "deleted" || isDeleting(object) || !object.metadata.finalizers?.includes(FINALIZER)) return false;
    if (object.spec.providerID || !annotation(object, STATE.creating)) return false;
    if (holdOn(this.#context, object, ["handover", "paused"])) return false;
    this.#machines.set(key, object);
    return true;
  }

  /** Call it as the machine's reconcile, so that it follows the one that sent the create. */
  async sweep(key: string, signal: AbortSignal): Promise<ReconcileResult | undefined> {
    const object = this.#machines.get(key);
    if (object && !(await this.#isDone(object, signal))) return AGAIN;
    if (this.#machines.get(key) === object) this.#machines.delete(key);
    return undefined;
  }

  async #isDone(object: HetznerMachine, signal: AbortSignal): Promise<boolean> {
    const context = this.#context;
    // The cluster's teardown has seen the machine go, and takes its server along.
    const hetznerCluster = context.caches.hetznerClusterOf(clusterKeyOf(object));
    if (!hetznerCluster || isDeleting(hetznerCluster)) return true;
    const access = await accessMachine(context, object);
    if (access.state !== "ready" || !(await isActiveNow(context, access.status, signal))) return false;
    const { project, identity } = access.status;
    const caller = callerFor(object, "urgent", signal);
    const labels = labelsOf(identity, object);
    const intents = [intentOf({ object, store: async () => {} })];
    const settled = context.clock.now() > project.once.settledAtMs({ labels, intents });
    await project.servers.search({ label_selector: selectorOf(labels) }, caller);
    if (await context.kube.get(infraMachines(this.#kind), object.metadata, { signal })) return true;
    const servers = project.servers
      .owned(labels)
      .filter(({ status, protection }) => status !== "deleting" && !protection?.delete);
    // Hetzner refuses to delete a server while it is being created.
    for (const { id } of servers.filter((server) => !isBooting(server))) {
      await project.servers.delete(id, caller);
      context.logger.info({ key: keyOf(object), server: id }, "Deleted a server whose machine went during its create");
    }
    return settled && servers.length === 0;
  }
}
