import type { Dice } from "./dice.ts";
import { ANNOTATION_EDITS, editsFor, SPEC_EDITS } from "./edits.ts";
import { aFault } from "./faults.ts";
import type { Action, ClusterName, Design, Fault, Operation, ServiceAction, ServiceKind, Step, Undo } from "./step.ts";

/** Writes a schedule step by step, and remembers what exists by then, so that every action has an object. */
export class Author {
  readonly steps: Step[] = [];
  readonly dice: Dice;
  readonly clusters = new Map<ClusterName, Design>();
  /** Those of the hosted cluster, by name. */
  readonly services = new Map<string, ServiceKind>();

  constructor(dice: Dice) {
    this.dice = dice;
  }

  /** The steps happen at the same moment. */
  add(afterS: number, ...steps: (Action | Operation | Fault)[]): void {
    for (const [index, step] of steps.entries()) {
      this.steps.push({ afterS: index === 0 ? afterS : 0, ...step });
      if (step.do === "create") this.clusters.set(step.cluster, step);
      if (step.do === "delete" && this.clusters.get(step.cluster)?.hosted) this.services.clear();
      if (step.do === "delete") this.clusters.delete(step.cluster);
      if (step.do === "add service") this.services.set(step.service, step.kind);
      if (step.do === "delete service") this.services.delete(step.service);
    }
  }

  /** Faults come just before the step, so that they have something to hit. */
  addAmidFaults(design: Design, step: Action | Operation): void {
    const { dice } = this;
    const faults = Array.from({ length: dice.oneOf([0, 1, 1, 2]) }, () => aFault(dice, design));
    this.add(this.steps.length === 0 ? 0 : dice.oneOf([2, 8, 20, 40, 60]), ...faults, step);
  }

  aCreate(cluster: ClusterName): Extract<Action, { do: "create" }> {
    const { dice } = this;
    const isRed = cluster === "red";
    const borrowed = isRed ? (["borrowed"] as const) : [];
    const network = dice.chance(15) ? "none" : dice.oneOf(["own", ...borrowed]);
    return {
      do: "create",
      cluster,
      network,
      twoSubnets: network === "borrowed" && dice.chance(30),
      endpoint: dice.oneOf(["public", network === "none" ? "public" : "private", ...borrowed]),
      firewalls: dice.oneOf(["none", "own", ...borrowed]),
      spread: dice.chance(30),
      hosted: isRed && dice.chance(65),
      pool: isRed && dice.chance(30),
    };
  }

  aDelete(cluster: ClusterName): Action {
    return { do: "delete", cluster, order: this.dice.oneOf(["machines first", "all at once"]) };
  }

  aService({ cluster, network }: Design, { mayBorrow } = { mayBorrow: true }): Extract<Action, { do: "add service" }> {
    const kinds: ServiceKind[] = ["plain", "managed", "uploaded"];
    if (network !== "none") kinds.push("private", "private");
    if (mayBorrow && !this.services.values().some((kind) => kind === "borrower")) kinds.push("borrower");
    const kind = this.dice.oneOf(kinds);
    return { do: "add service", cluster, service: `${kind}-${this.steps.length}`, kind };
  }

  aSpecEdit(design: Design, quality: "good" | "bad", undo = this.#anUndo()): Action {
    const [{ cluster }, edit] = [design, this.dice.oneOf(editsFor(SPEC_EDITS, quality, design))];
    return quality === "good" ? { do: "edit", cluster, edit } : { do: "edit badly", cluster, edit, undo };
  }

  /** The cluster must have a Service. */
  anAnnotation(design: Design, quality: "good" | "bad", undo = this.#anUndo()): ServiceAction {
    const [service, kind] = this.dice.oneOf([...this.services]);
    // Only one load balancer can have the address.
    const isTaken = this.steps.some((step) => "edit" in step && step.edit === "other address");
    const names = editsFor(ANNOTATION_EDITS, quality, design, kind).filter((it) => !isTaken || it !== "other address");
    const common = { cluster: design.cluster, service, edit: this.dice.oneOf(names) };
    return quality === "good" ? { do: "annotate", ...common } : { do: "annotate badly", ...common, undo };
  }

  /** Anything that leaves the cluster in existence. */
  aChange(design: Design): Action {
    const { dice } = this;
    const { cluster, hosted, pool } = design;
    const [pick, forS] = [dice.between(0, 9), dice.between(5, 60)];
    if (hosted && dice.chance(40)) return this.aServiceChange(design);
    if (pool && dice.chance(35))
      return dice.chance(40) ? { do: "roll pool", cluster } : { do: "scale pool", cluster, to: dice.between(0, 3) };
    return dice.oneOf<Action>([
      { do: "scale", cluster, by: dice.oneOf([1, 1, 2]), pick },
      { do: "scale", cluster, by: -1, pick: dice.oneOf([0, pick]) },
      { do: "roll", cluster, pick },
      { do: "pause", cluster, forS },
      { do: "rotate token", cluster, revokeAfterS: dice.oneOf([0, 30]) },
      { do: "use wrong token", cluster, forS },
      { do: "delete server by hand", cluster, pick },
      this.aHang(cluster),
      this.aSpecEdit(design, "good"),
      this.aSpecEdit(design, "good"),
      this.aSpecEdit(design, "bad"),
    ]);
  }

  aServiceChange(design: Design): Action {
    const { dice } = this;
    if (this.services.size === 0) return this.aService(design);
    return dice.oneOf<Action>([
      this.aService(design),
      { do: "delete service", cluster: design.cluster, service: dice.oneOf([...this.services.keys()]) },
      this.anAnnotation(design, "good"),
      this.anAnnotation(design, "good"),
      this.anAnnotation(design, "bad"),
    ]);
  }

  aHang(cluster: ClusterName): Action {
    const { dice } = this;
    return { do: "hang", cluster, pick: dice.between(0, 9), curable: dice.chance(50), retryLimit: dice.between(1, 2) };
  }

  #anUndo(): Undo {
    return this.dice.oneOf([30, 120, "last"]);
  }
}
