import { DELETE_FOR_MOVE_ANNOTATION, FINALIZER } from "../../api/names.ts";
import type { HetznerMachine } from "../../api/v1beta2/index.ts";
import { SETTLE_MS } from "../../hetzner/collection.ts";
import { selectorOf } from "../../hetzner/ownership.ts";
import { type Change, keyOf, type ReconcileResult } from "../../runtime/index.ts";
import { isActive } from "../orphans/evidence.ts";
import { accessMachine, callerFor, labelsOf } from "../shared/access.ts";
import type { Context } from "../shared/context.ts";
import { infraMachines, type MachineKind } from "../shared/kinds.ts";
import { isWatched } from "../shared/loop.ts";
import { annotation, clusterKeyOf, hasAnnotation, isDeleting, STATE } from "../shared/state.ts";

const AGAIN = { requeueAfterMs: 15_000 };

/**
 * The API server looks for finalizers only at the start of a deletion. One that is added during it is accepted and
 * holds nothing, so a create goes out for a machine that no longer exists. This removes what that create made.
 */
export class Abandoned {
  readonly #context: Context;
  readonly #kind: MachineKind;
  readonly #machines = new Map<string, { object: HetznerMachine; settledAtMs?: number }>();

  constructor(context: Context, kind: MachineKind) {
    this.#context = context;
    this.#kind = kind;
  }

  /** True when the change is such a deletion. A later machine of the same name takes the server over. */
  note({ type, key, object }: Change<HetznerMachine>): boolean {
    this.#machines.delete(key);
    if (type !== "deleted" || isDeleting(object) || !object.metadata.finalizers?.includes(FINALIZER)) return false;
    if (object.spec.providerID || !annotation(object, STATE.creating)) return false;
    if (hasAnnotation(object, DELETE_FOR_MOVE_ANNOTATION) || !isWatched(this.#context, object)) return false;
    this.#machines.set(key, { object });
    return true;
  }

  /** Call it as the machine's reconcile, so that it follows the one that sent the create. */
  async sweep(key: string, signal: AbortSignal): Promise<ReconcileResult> {
    const record = this.#machines.get(key);
    if (!record) return {};
    record.settledAtMs ??= this.#context.clock.now() + SETTLE_MS;
    const settled = this.#context.clock.now() > record.settledAtMs;
    if (!(await this.#isDone(record.object, settled, signal))) return AGAIN;
    if (this.#machines.get(key) === record) this.#machines.delete(key);
    return {};
  }

  async #isDone(object: HetznerMachine, settled: boolean, signal: AbortSignal): Promise<boolean> {
    const context = this.#context;
    // The cluster's teardown has seen the machine go, and takes its server along.
    const hetznerCluster = context.caches.hetznerClusterOf(clusterKeyOf(object));
    if (!hetznerCluster || isDeleting(hetznerCluster)) return true;
    const access = await accessMachine(context, object);
    if (access.state !== "ready" || !(await isActive({ ...access.status, context, signal }))) return false;
    const { project, identity } = access.status;
    const caller = callerFor(object, "urgent", signal);
    const found = await project.servers.search({ label_selector: selectorOf(labelsOf(identity, object)) }, caller);
    if (await context.kube.get(infraMachines(this.#kind), object.metadata, { signal })) return true;
    const servers = found.filter(({ status, protection }) => status !== "deleting" && !protection?.delete);
    // Hetzner refuses to delete a server while it is being created.
    for (const { id } of servers.filter(({ status }) => status !== "initializing" && status !== "starting")) {
      await project.servers.delete(id, caller);
      context.logger.info({ key: keyOf(object), server: id }, "Deleted a server whose machine went during its create");
    }
    return settled && servers.length === 0;
  }
}
