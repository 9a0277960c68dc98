import { isDeepStrictEqual } from "node:util";
import type { HetznerCluster } from "../../../api/v1beta2/index.ts";
import { Allowance } from "../../../hetzner/allowance.ts";
import { Robot } from "../../../hetzner/robot.ts";
import { Controller, keyOf, KubeconfigError, parseUntrustedKubeconfig } from "../../../runtime/index.ts";
import { ready, stalled, waiting } from "../../../runtime/index.ts";
import { isHeld } from "../../adoption/hold.ts";
import { accessCluster } from "../../shared/access.ts";
import type { Context, Runnable } from "../../shared/context.ts";
import { isPaused, isWatched } from "../../shared/loop.ts";
import type { Result, Setback } from "../../shared/reasons.ts";
import { isDeleting, isManagedElsewhere } from "../../shared/state.ts";
import { KUBECONFIG_SUFFIX, kubeconfigOf } from "../../shared/workload-access.ts";
import { controllersIn } from "../plan.ts";
import { Session, type SessionInputs } from "./session.ts";
import { hostedPlan } from "./settings.ts";
import { tokenCopiesOf } from "./token-copies.ts";

/** What a workload cluster can make the manager spend: a tenth of what Hetzner gives a project. */
const CLUSTER_SHARE = { burst: 360, perHour: 360 };

interface Hosting {
  /** It outlives sessions, so that a restart does not refill it. */
  allowance: Allowance;
  session?: Session | undefined;
  /** Why there is no session, or what is wrong beside it. */
  setback?: Setback | undefined;
  /** The cluster asks for nothing. */
  unwanted?: boolean;
}

/** Starts and stops the controllers that run for each workload cluster. */
export class Supervisor implements Runnable {
  readonly #context: Context;
  readonly #controller: Controller;
  readonly #closed = new AbortController();
  readonly #robot: Robot;
  readonly #hostings = new Map<string, Hosting>();
  readonly #listeners: ((key: string) => void)[] = [];

  constructor(context: Context) {
    const { caches, clock, logger, registry, options } = context;
    this.#context = context;
    this.#robot = new Robot({
      clock,
      endpoint: options.robotEndpoint,
      deadlineMs: options.hetznerDeadlineMs,
      userAgent: `caphz/${options.version}`,
      signal: this.#closed.signal,
    });
    this.#controller = new Controller({
      name: "cloud-controller-supervisor",
      clock,
      logger,
      registry,
      concurrency: options.clusterConcurrency,
      resync: { periodMs: options.syncPeriodMs, keys: () => caches.hetznerClusters.keys() },
      reconcile: (key) => this.#reconcile(key),
    });
    const wake = (cluster: HetznerCluster | undefined): void => cluster && this.#controller.enqueue(keyOf(cluster));
    caches.hetznerClusters.onChange(({ object }) => wake(object));
    caches.clusters.onChange(({ key }) => wake(caches.hetznerClusterOf(key)));
    caches.secrets.onChange(({ key }) => {
      if (key.endsWith(KUBECONFIG_SUFFIX)) wake(caches.hetznerClusterOf(key.slice(0, -KUBECONFIG_SUFFIX.length)));
    });
    context.credentials.onChange(wake);
    caches.caphLeaders.onChange(() => caches.hetznerClusters.list().forEach(wake));
  }

  async run(signal: AbortSignal): Promise<void> {
    const stopAll = (): Promise<unknown> => Promise.all([...this.#hostings.keys()].map((key) => this.stop(key)));
    signal.addEventListener("abort", () => {
      this.#closed.abort();
      void stopAll();
    });
    await this.#controller.run(signal);
    await stopAll();
  }

  /** Hears the key of each HetznerCluster whose `outcomeOf` may have changed. */
  onChange(listener: (key: string) => void): void {
    this.#listeners.push(listener);
  }

  /** `off` when the cluster asks for nothing, and undefined while it is too early to say. */
  outcomeOf(key: string): Result | "off" | undefined {
    const { session, setback, unwanted } = this.#hostings.get(key) ?? {};
    return unwanted ? "off" : (setback ?? session?.outcome);
  }

  /** Resolves once the cluster's controllers write nothing more. Those of a deleted HetznerCluster never start again. */
  async stop(key: string): Promise<void> {
    const hosting = this.#hostings.get(key);
    const session = hosting?.session;
    await session?.stop();
    if (hosting && hosting.session === session) hosting.session = undefined;
  }

  async #reconcile(key: string): Promise<void> {
    const hetznerCluster = this.#active(key);
    if (!hetznerCluster) {
      await this.stop(key);
      this.#hostings.delete(key);
      return;
    }
    const hosting = this.#hostings.get(key) ?? { allowance: new Allowance(this.#context.clock, CLUSTER_SHARE) };
    this.#hostings.set(key, hosting);
    const before = this.outcomeOf(key);
    const wanted = await this.#inputsOf(hetznerCluster);
    const inputs = wanted?.state === "ready" ? wanted.status.inputs : undefined;
    if (!(inputs && hosting.session && sameInputs(inputs, hosting.session.inputs))) await this.stop(key);
    hosting.unwanted = wanted === undefined;
    hosting.setback = wanted?.state === "ready" ? wanted.status.setback : wanted;
    // The object may have been paused or deleted during the awaits.
    if (inputs && !hosting.session && this.#active(key)) this.#start(key, hosting, inputs);
    if (!isDeepStrictEqual(before, this.outcomeOf(key))) this.#notify(key);
  }

  #active(key: string): HetznerCluster | undefined {
    const context = this.#context;
    const object = context.caches.hetznerClusters.get(key);
    if (!object || this.#closed.signal.aborted || isDeleting(object) || isManagedElsewhere(object)) return undefined;
    return isWatched(context, object) && !isPaused(context, object) && !isHeld(context, object) ? object : undefined;
  }

  /** Undefined when the cluster asks for nothing. */
  async #inputsOf(
    hetznerCluster: HetznerCluster,
  ): Promise<Result<{ inputs: SessionInputs; setback: Setback | undefined }> | undefined> {
    const context = this.#context;
    const { spec, status } = hetznerCluster;
    const { plan, problem } = hostedPlan(hetznerCluster, context.caches.clusterOf(hetznerCluster), context.options);
    const copies = spec.hetznerSecretRef && !spec.skipCreatingHetznerSecretInWorkloadCluster;
    if (controllersIn(plan).length === 0 && !problem && !copies) return undefined;

    const access = await accessCluster(context, hetznerCluster);
    if (access.state !== "ready") return access;
    const { project, identity, credentials } = access.status;
    const networkID = spec.hcloudNetwork?.enabled ? status?.networkStatus?.id : undefined;
    if (spec.hcloudNetwork?.enabled && networkID === undefined) {
      return waiting("WaitingForCluster", "The private network is not ready.");
    }
    const name = identity.name + KUBECONFIG_SUFFIX;
    const kubeconfig = await kubeconfigOf(context, identity);
    if (kubeconfig === undefined)
      return waiting("WaitingForKubeconfig", `Waiting for a kubeconfig in the key "value" of Secret ${name}.`);

    const robotServers = spec.cloudController?.robotServers ?? [];
    const inputs: SessionInputs = {
      project,
      robot: robotServers.length > 0 && credentials.robot ? this.#robot.account(credentials.robot) : undefined,
      settings: {
        kubeconfig,
        identity,
        plan,
        networkID,
        defaultLocation: spec.controlPlaneRegions?.[0],
        robotServers,
        tokenCopies: tokenCopiesOf(hetznerCluster, credentials),
      },
    };
    return ready({ inputs, setback: problem === undefined ? undefined : stalled("PodRangeUnusable", problem) });
  }

  #start(key: string, hosting: Hosting, inputs: SessionInputs): void {
    try {
      const connection = parseUntrustedKubeconfig(inputs.settings.kubeconfig);
      const onChange = (): void => this.#notify(key);
      hosting.session = new Session({
        manager: this.#context,
        inputs,
        connection,
        allowance: hosting.allowance,
        onChange,
      });
    } catch (error) {
      if (!(error instanceof KubeconfigError)) throw error;
      hosting.setback = stalled("KubeconfigRefused", error.message);
    }
  }

  #notify(key: string): void {
    for (const listener of this.#listeners) listener(key);
  }
}

function sameInputs(a: SessionInputs, b: SessionInputs): boolean {
  return a.project === b.project && a.robot === b.robot && isDeepStrictEqual(a.settings, b.settings);
}
