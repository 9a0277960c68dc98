// Sequences of steps that chance alone would rarely line up. Each is played on a cluster that exists.
import type { Author } from "./author.ts";
import type { Design, Fault } from "./step.ts";

type Scene = (author: Author, design: Design) => void;

const CALM = { do: "wait for calm" } as const;
const LATE: Fault = { do: "list late", byS: 25, forS: 60 };
const KILL: Fault = { do: "kill manager", forS: 0 };

/** A machine is ordered, and deleted before Hetzner lists its server. */
const machineRegretted: Scene = (author, { cluster }) => {
  const { dice } = author;
  const lose: Fault = { do: "lose replies", route: "POST /servers", times: 1, forS: 30 };
  const killed = dice.chance(50);
  author.add(60, LATE, ...(killed ? [] : [lose]), { do: "scale", cluster, by: 1, pick: 0 });
  author.add(dice.between(4, 15), ...(killed ? [KILL] : []), { do: "scale", cluster, by: -1, pick: 0 });
};

/** The same for a whole cluster. */
const clusterRegretted: Scene = (author) => {
  if (author.clusters.has("blue")) author.add(8, author.aDelete("blue"));
  author.add(60, LATE, author.aCreate("blue"));
  author.add(author.dice.between(4, 15), KILL, author.aDelete("blue"));
};

/** A Service is deleted while the manager that ordered its load balancer or certificate dies. */
const serviceRegretted: Scene = (author, design) => {
  const { dice } = author;
  const added = author.aService(design, { mayBorrow: false });
  const route = added.kind === "managed" && dice.chance(50) ? "POST /certificates" : "POST /load_balancers";
  const kill: Fault = { do: "kill manager during", route, effect: dice.oneOf(["before", "after"]), forS: 60 };
  author.add(0, CALM, LATE, kill, added);
  author.add(dice.between(4, 12), { do: "delete service", cluster: design.cluster, service: added.service });
};

/** Hetzner reboots the server, but never says so. */
const rebootUnanswered: Scene = (author, { cluster }) => {
  const fault: Fault = { do: "5xx after effect", route: "POST /servers/{id}/actions/*", times: 5, forS: 120 };
  author.add(0, CALM, fault, author.aHang(cluster));
  if (author.dice.chance(30)) author.add(author.dice.between(4, 20), KILL);
};

/** A mistake stands while every worker is replaced. */
const mistakeAndRoll: Scene = (author, design) => {
  const { cluster } = design;
  const inService = design.hosted && author.services.size > 0 && author.dice.chance(75);
  author.add(0, CALM, inService ? author.anAnnotation(design, "bad", "last") : author.aSpecEdit(design, "bad", "last"));
  author.addAmidFaults(design, { do: "roll workers", cluster, pick: 0 });
};

const move: Scene = (author, design) => {
  author.addAmidFaults(design, author.aChange(design));
  author.addAmidFaults(design, { do: "move" });
};

const managementRestored: Scene = (author, design) => {
  const { dice } = author;
  author.add(dice.oneOf([0, 10, 40]), { do: "back up management" });
  const common = { cluster: design.cluster, pick: dice.between(0, 9) };
  author.addAmidFaults(design, dice.chance(50) ? { do: "roll", ...common } : { do: "scale", by: 1, ...common });
  author.addAmidFaults(design, author.aChange(design));
  author.addAmidFaults(design, { do: "restore management", manager: dice.oneOf(["restarts", "keeps running"]) });
};

const workloadRestored: Scene = (author, design) => {
  const { dice } = author;
  author.add(0, ...(dice.chance(70) ? [CALM] : []), { do: "back up workload" });
  author.addAmidFaults(design, author.aService(design));
  author.addAmidFaults(design, author.aChange(design));
  if (dice.chance(70)) author.add(0, CALM);
  author.addAmidFaults(design, { do: "restore workload", reapplyAfterS: dice.oneOf([10, 60, 120]) });
};

export function scenesFor({ hosted }: Design): Scene[] {
  const anywhere = [machineRegretted, clusterRegretted, rebootUnanswered, mistakeAndRoll, move, managementRestored];
  const ofServices = [serviceRegretted, mistakeAndRoll, workloadRestored];
  return hosted ? [...anywhere, ...ofServices, ...ofServices] : anywhere;
}
