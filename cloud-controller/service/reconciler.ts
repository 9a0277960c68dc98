import { HetznerError } from "../../hetzner/errors.ts";
import { isNotFound, type ReconcileResult } from "../../runtime/index.ts";
import { heldClaims } from "./claim.ts";
import { deleteUnusedCertificates, finalizeService, removeResources } from "./cleanup.ts";
import { ensureLoadBalancer } from "./ensure.ts";
import { holdingsOf } from "./intents.ts";
import { HCCM_LABEL } from "./labels.ts";
import { Refusal } from "./refusal.ts";
import type { ClusterScope, UIDScope } from "./scope.ts";
import { holdsFinalizer, type Service, wantsLoadBalancer } from "./services.ts";
import { Waits } from "./waits.ts";

/** Reconciles by a Service's UID, which Hetzner's labels also hold, and which a Service of the same name does not share. */
export class ServiceReconciler {
  /** Services that wait for a person, or for a name or a certificate to become free. */
  readonly refused = new Set<string>();
  readonly #cluster: ClusterScope;
  readonly #waits = new Map<string, Waits>();
  readonly #deleted = new Set<string>();
  readonly #reported = new Set<string>();
  /** Certificates from before this start are looked for once, and only if some Service may have had any. */
  #certificatesUnseen: boolean;

  /** The cache of Services must be synced. */
  constructor(cluster: ClusterScope) {
    this.#cluster = cluster;
    this.#certificatesUnseen = cluster.services.list().some(holdsFinalizer);
  }

  /** The API server reported the deletion, so what the Service had may go even if its finalizer was forced off. */
  noteDeletion(uid: string): void {
    this.#deleted.add(uid);
  }

  async reconcile(uid: string, signal: AbortSignal): Promise<ReconcileResult> {
    const [service] = this.#cluster.services.byIndex("uid", uid);
    const serving = service !== undefined && wantsLoadBalancer(service);
    if (serving && this.#cluster.settings.closing) return {};
    const scope = this.#scopeOf(uid, service, signal);
    this.refused.delete(uid);
    try {
      await this.#load(scope);
      if (!service) await this.#tidy(scope);
      else await (serving ? ensureLoadBalancer : finalizeService)({ ...scope, service });
    } catch (error) {
      this.#handle(scope, error, serving ? "SyncLoadBalancerFailed" : "DeleteLoadBalancerFailed");
    }
    if (!serving) this.#waits.delete(uid);
    return { requeueAfterMs: scope.waits.takeDelayMs() };
  }

  #scopeOf(uid: string, service: Service | undefined, signal: AbortSignal): UIDScope {
    const { clock, events, logger } = this.#cluster;
    const waits = this.#waits.get(uid) ?? new Waits(clock);
    this.#waits.set(uid, waits);
    const warn = (reason: string, message: string): void =>
      service ? events.warning(service, reason, message) : logger.warn({ serviceUID: uid, reason }, message);
    return { ...this.#cluster, uid, waits, warn, call: this.#cluster.caller("create", signal, service) };
  }

  async #load({ project, call }: UIDScope): Promise<void> {
    await project.loadBalancers.load(call);
    if (!this.#certificatesUnseen) return;
    await project.certificates.refresh({ label_selector: HCCM_LABEL }, call);
    this.#certificatesUnseen = false;
  }

  /**
   * A Service that is merely missing may be so because etcd was restored, or this cluster is a copy of another. Its
   * address cannot be had again, so its load balancer stays.
   */
  async #tidy(scope: UIDScope): Promise<void> {
    const { uid, project } = scope;
    const claims = heldClaims(scope).filter(({ balancer }) => !balancer.protection?.delete);
    if (this.#deleted.has(uid)) {
      const unsettled = project.once.settledAtMs(holdingsOf(scope)) > 0;
      if ((claims.length > 0 || unsettled) && !(await removeResources(scope))) return;
      this.#deleted.delete(uid);
    } else if (claims[0] && !this.#reported.has(uid)) {
      this.#reported.add(uid);
      const { id, name } = claims[0].balancer;
      scope.warn(
        "LoadBalancerOrphaned",
        `The Service of load balancer ${name} (${id}) is gone. Delete it, or name it in a Service.`,
      );
    }
    await deleteUnusedCertificates(scope);
  }

  #handle(scope: UIDScope, error: unknown, reason: string): void {
    if (error instanceof Refusal) {
      this.refused.add(scope.uid);
      return scope.warn(error.reason, error.message);
    }
    // The Service went meanwhile, and its deletion brings the next reconcile.
    if (isNotFound(error)) return;
    if (!(error instanceof HetznerError) || scope.call.signal.aborted) throw error;
    scope.warn(reason, error.message);
    // Waiting for the budget costs nothing. Every other retry costs requests, and so backs off.
    if (error.code !== "budget_exhausted" || error.retryAfterMs === undefined) throw error;
    scope.waits.wakeAt(scope.clock.now() + error.retryAfterMs);
  }
}
