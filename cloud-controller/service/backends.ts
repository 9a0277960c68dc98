/**
 * Which Nodes get a Service's traffic. Services that choose their Nodes alike share one selection, and a change of a Node
 * or server has only that Node looked up again. A change that alters no selection wakes no Service.
 */
import { providerIDOf, robotNumberIn } from "../../hetzner/addresses.ts";
import type { Caller } from "../../hetzner/budget.ts";
import { Serial } from "../../lib/serial.ts";
import type { Change } from "../../runtime/index.ts";
import type { ServerLookup, WorkloadContext } from "../context.ts";
import type { Node } from "../nodes.ts";
import type { NodeSelector } from "./node-selector.ts";
import { type Backend, backendOf, isCandidate, type Placement, placementOf, targetFacts } from "./targets.ts";

/** No event says when a dedicated server changes, or a missing server turns up. Those are asked about this often. */
const RECHECK_MS = 10_000;
const NO_PROVIDER_ID =
  "It has no spec.providerID. Start its kubelet with --cloud-provider=external, and turn the node controller on.";

export interface Choice {
  readonly selector: NodeSelector | undefined;
  /** Absent where each Node gets the public path if it has one. */
  readonly usePrivate: boolean | undefined;
}

interface Selection extends Choice {
  readonly key: string;
  /** The UIDs of the Services. */
  readonly users: Set<string>;
  /** By the name of the Node, as are the two sets. */
  readonly backends: Map<string, Backend>;
  readonly stale: Set<string>;
  readonly unsure: Set<string>;
  checkedAtMs: number;
  placement: Placement | undefined;
}

export class Backends {
  readonly #context: WorkloadContext;
  readonly #selections = new Map<string, Selection>();
  readonly #byService = new Map<string, Selection>();
  readonly #refreshes = new Serial<string>();

  constructor(context: WorkloadContext) {
    this.#context = context;
  }

  /** Returns the UIDs of the Services to wake. */
  nodeChanged({ type, object, previous }: Change<Node>): string[] {
    const [before, after] = type === "deleted" ? [previous ?? object, undefined] : [previous, object];
    const differs = !before || !after || targetFacts(before) !== targetFacts(after);
    return this.#mark(object, (selection) => {
      const [was, is] = [selects(selection, before), selects(selection, after)];
      return was !== is || (is && differs);
    });
  }

  /** Returns the UIDs of the Services to wake. */
  serverChanged(server: { readonly id: number }): string[] {
    const nodes = this.#context.nodes.byIndex("providerID", providerIDOf(server));
    return nodes.flatMap((node) => this.#mark(node, (selection) => selects(selection, node)));
  }

  /** The Service follows this choice from now on. */
  placement(uid: string, choice: Choice, caller: Caller): Promise<Placement> {
    const key = JSON.stringify([choice.selector?.text ?? "", choice.usePrivate]);
    if (this.#byService.get(uid)?.key !== key) this.release(uid);
    const selection = this.#selections.get(key) ?? this.#select(key, choice);
    selection.users.add(uid);
    this.#byService.set(uid, selection);
    return this.#refreshes.run(key, () => this.#refresh(selection, caller));
  }

  release(uid: string): void {
    const selection = this.#byService.get(uid);
    this.#byService.delete(uid);
    selection?.users.delete(uid);
    if (selection?.users.size === 0) this.#selections.delete(selection.key);
  }

  #select(key: string, choice: Choice): Selection {
    const nodes = this.#context.nodes.list().filter((node) => selects(choice, node));
    const selection: Selection = {
      ...choice,
      key,
      users: new Set(),
      backends: new Map(),
      stale: new Set(nodes.map(({ metadata }) => metadata.name).toSorted()),
      unsure: new Set(),
      checkedAtMs: this.#context.clock.now(),
      placement: undefined,
    };
    this.#selections.set(key, selection);
    return selection;
  }

  /** The Services of a selection that is stale already have been woken. */
  #mark({ metadata }: Node, concerns: (selection: Selection) => boolean): string[] {
    return [...this.#selections.values()].filter(concerns).flatMap(({ stale, users }) => {
      const woken = stale.size > 0;
      stale.add(metadata.name);
      return woken ? [] : [...users];
    });
  }

  async #refresh(selection: Selection, caller: Caller): Promise<Placement> {
    const { clock } = this.#context;
    const { stale, unsure } = selection;
    const due = clock.now() - selection.checkedAtMs >= RECHECK_MS;
    if (due) selection.checkedAtMs = clock.now();
    for (const name of due ? [...unsure] : []) await this.#update(selection, name, caller);
    for (const name of stale) {
      stale.delete(name);
      try {
        await this.#update(selection, name, caller);
      } catch (error) {
        stale.add(name);
        throw error;
      }
    }
    return (selection.placement ??= placementOf(this.#context, [...selection.backends.values()]));
  }

  async #update(selection: Selection, name: string, caller: Caller): Promise<void> {
    const node = this.#context.nodes.get(name);
    const backend =
      node && selects(selection, node)
        ? backendOf(this.#context, node, await this.#lookUp(node, caller), selection.usePrivate)
        : undefined;
    selection.placement = undefined;
    if (backend) selection.backends.set(name, backend);
    else selection.backends.delete(name);
    if (backend && backend.lookup.kind !== "cloud") selection.unsure.add(name);
    else selection.unsure.delete(name);
  }

  async #lookUp(node: Node, caller: Caller): Promise<ServerLookup> {
    if (!node.spec.providerID) return { kind: "missing", message: NO_PROVIDER_ID };
    try {
      return await this.#context.servers.find(node, caller);
    } catch (error) {
      if (robotNumberIn(node.spec.providerID) === undefined) throw error;
      // Trouble with Robot must not hold up the cloud servers.
      return { kind: "missing", message: "Robot cannot be asked at present." };
    }
  }
}

function selects({ selector }: Choice, node: Node | undefined): boolean {
  return node !== undefined && isCandidate(node) && (selector?.(node.metadata.labels) ?? true);
}
