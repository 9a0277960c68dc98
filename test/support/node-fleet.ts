// The Node controllers on Nodes that are kept in memory, for tests that need thousands of them or a restore of etcd.
import type { NodeContext } from "../../cloud-controller/context.ts";
import { type Node, nodeCache } from "../../cloud-controller/nodes.ts";
import { type ControllerPlan, runPlan } from "../../cloud-controller/plan.ts";
import { ServerDirectory } from "../../cloud-controller/server-directory.ts";
import { Project } from "../../hetzner/project.ts";
import { type Clock, whenAborted } from "../../lib/clock.ts";
import { createLogger, Informer, KubeError, type KubeObject, Registry } from "../../runtime/index.ts";
import type { Project as Cloud, Simulator } from "../../simulator/index.ts";

type Patch = Partial<Pick<Node, "spec" | "status">>;

export class NodeFleet {
  /** As "object Reason: message". */
  readonly events: string[] = [];
  readonly context: NodeContext;
  /** Makes the patches of a Node fail while it is in here. */
  readonly unwritable = new Set<string>();
  /** The name of the Node, for each patch that was sent. */
  readonly patches: string[] = [];
  #nodes = new Map<string, Node>();
  #version = 0;
  #watch: { emit(event: { type: string; object: Node }): void; end(error: Error): void } | undefined;
  readonly #backlog: { type: string; object: Node }[] = [];

  constructor(clock: Clock, simulator: Simulator, cloud: Cloud, networkID: number) {
    const project = new Project({ token: cloud.token, endpoint: simulator.url, userAgent: "test", clock });
    const logger = createLogger({ level: "error", output: { write: () => undefined } });
    const kube = this.#kube();
    const record = ({ metadata }: KubeObject, reason: string, message: string): void =>
      void this.events.push(`${metadata.name} ${reason}: ${message}`);
    this.context = {
      mode: "standalone",
      kube,
      nodes: new Informer({ ...nodeCache, kube, clock, logger }),
      events: { normal: record, warning: record },
      clock,
      logger,
      registry: new Registry(),
      project,
      labels: {},
      caller: (priority: string, signal: AbortSignal) => ({ priority, lane: "cluster", signal }),
      servers: new ServerDirectory({ clock, project }),
      networkID,
    } as unknown as NodeContext;
  }

  run(plan: ControllerPlan, signal: AbortSignal): Promise<void> {
    return runPlan(this.context, plan, signal).finally(() => this.context.project.close());
  }

  get(name: string): Node | undefined {
    return this.#nodes.get(name);
  }

  /** Creates the Node, which is Ready, or changes it. */
  put(name: string, { spec, status }: Patch = {}): Node {
    const before = this.#nodes.get(name);
    const resourceVersion = String(++this.#version);
    const conditions = [
      ...(status?.conditions ?? []),
      ...(before?.status.conditions ?? []),
      { type: "Ready", status: "True" },
    ];
    const object = {
      metadata: { name, uid: before?.metadata.uid ?? resourceVersion, resourceVersion },
      spec: { ...before?.spec, ...spec },
      status: {
        ...before?.status,
        ...status,
        conditions: conditions.filter((each) => each === conditions.find(({ type }) => type === each.type)),
      },
    };
    this.#nodes.set(name, object);
    this.#emit(before ? "MODIFIED" : "ADDED", object);
    return object;
  }

  delete(name: string): void {
    const object = this.#nodes.get(name);
    this.#nodes.delete(name);
    if (object) this.#emit("DELETED", object);
  }

  /** Returns a function that restores the Nodes of this moment, and ends the watch as a raised revision does. */
  backUp(): () => void {
    const backup = new Map(this.#nodes);
    return () => {
      this.#nodes = new Map(backup);
      this.#watch?.end(new KubeError(410, "Expired", "too old resource version"));
      this.#watch = undefined;
    };
  }

  #emit(type: string, object: Node): void {
    if (this.#watch) this.#watch.emit({ type, object });
    else this.#backlog.push({ type, object });
  }

  #kube(): NodeContext["kube"] {
    const list = (): object => {
      this.#backlog.length = 0;
      return { items: [...this.#nodes.values()], resourceVersion: String(this.#version) };
    };
    const patch = async (_resource: unknown, { name }: { name: string }, change: Patch): Promise<Node> => {
      this.patches.push(name);
      if (this.unwritable.has(name)) throw new KubeError(500, "InternalError", "a webhook is down");
      return this.put(name, change);
    };
    const watch = (
      _resource: unknown,
      { signal }: { signal: AbortSignal },
      emit: (event: object) => void,
    ): Promise<void> =>
      new Promise((resolve, end) => {
        this.#watch = { emit, end };
        for (const event of this.#backlog.splice(0)) emit(event);
        void whenAborted(signal).then(resolve);
      });
    async function* pages(): AsyncGenerator<object> {
      yield list();
    }
    const remove = async (_resource: unknown, { name }: { name: string }): Promise<boolean> => {
      this.delete(name);
      return true;
    };
    return { pages, watch, mergePatch: patch, strategicPatch: patch, delete: remove } as unknown as NodeContext["kube"];
  }
}
