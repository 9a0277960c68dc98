import { serverIDIn } from "../../hetzner/addresses.ts";
import type { Fault as Injected, Project, Simulator } from "../../simulator/index.ts";
import type { ElasticClock } from "./elastic-clock.ts";
import type { Fleet, Life } from "./fleet.ts";
import type { Managers } from "./managers.ts";
import type { Action, Fault } from "./schedule.ts";
import type { Stage } from "./stage.ts";

export interface World {
  readonly stage: Stage;
  readonly clock: ElasticClock;
  readonly simulator: Simulator;
  readonly project: Project;
  /** Where a wrong token leads. */
  readonly otherProject: Project;
  readonly fleet: Fleet;
  readonly managers: Managers;
  /** Every token that was ever in a Secret. */
  readonly tokens: string[];
}

/** Resolves when the action's effects on the users' side have ended. */
export async function act(world: World, action: Action): Promise<void> {
  const { fleet, clock } = world;
  if (action.do === "create") return fleet.create(action);
  const life = fleet.wanted(action.cluster);
  if (!life) throw new Error(`The schedule acts on ${action.cluster}, which does not exist`);
  if ("pick" in action) return changeMachines(world, life, action);
  if (action.do === "delete") life.state = action.order;
  else if (action.do === "rotate token") await rotateToken(world, action.revokeAfterS);
  else if (action.do === "pause") {
    life.pauses += 1;
    await clock.sleep(action.forS * 1000);
    life.pauses -= 1;
  } else if (life.written.provisioned) {
    // A cluster that has nothing yet would rightly be built in the other project.
    life.token = world.otherProject.token;
    await clock.sleep(action.forS * 1000);
    life.token = fleet.token;
  }
}

function changeMachines({ fleet, project }: World, life: Life, action: Extract<Action, { pick: number }>): void {
  const staying = life.members.filter(
    (member) => member.state === "wanted" && !life.members.some(({ replaces }) => replaces === member),
  );
  const candidates = staying.filter((member) => action.do !== "scale" || !member.controlPlane).toReversed();
  const member = candidates[action.pick % candidates.length];
  if (action.do === "scale" && action.by > 0) for (let added = 0; added < action.by; added++) fleet.add(life, false);
  else if (!member) return;
  else if (action.do === "scale") member.state = "unwanted";
  else if (action.do === "roll") fleet.add(life, member.controlPlane, member);
  else {
    const server = project.server(serverIDIn(member.object?.spec.providerID) ?? 0);
    const busy = project.actions.some(
      ({ status, resources }) => status === "running" && resources.some(({ id }) => id === server?.id),
    );
    if (server && !busy) project.asUser("DELETE", `/servers/${server.id}`);
  }
}

async function rotateToken({ fleet, project, clock, tokens }: World, revokeAfterS: number): Promise<void> {
  const old = fleet.token;
  fleet.token = project.addToken();
  tokens.push(fleet.token);
  for (const life of fleet.lives) if (life.token === old) life.token = fleet.token;
  await clock.sleep(revokeAfterS * 1000);
  project.revokeToken(old);
}

/** Resolves when the fault has ended. */
export async function inject(world: World, fault: Fault): Promise<void> {
  if (fault.do === "restart API server" && world.stage.canRestart) return world.stage.restart();
  if (fault.do === "lose lease") return world.managers.loseLease();
  const started = begin(world, fault);
  await world.clock.sleep(fault.forS * 1000);
  if (typeof started === "function") return started();
  started?.clear();
}

function begin(world: World, fault: Fault): Injected | (() => void) | undefined {
  const { project, simulator, managers } = world;
  const { faults } = project;
  switch (fault.do) {
    case "lose replies":
      return faults.dropReply(fault.route, fault);
    case "5xx":
      return faults.fail(fault.route, { times: fault.times, code: "unavailable" });
    case "5xx after effect":
      return faults.gatewayTimeout(fault.route, fault);
    case "429":
      return faults.fail(fault.route, { times: fault.times, code: "rate_limit_exceeded" });
    case "fail actions":
      return faults.failAction(fault.command, fault);
    case "stall actions":
      return faults.hangAction(fault.command, fault);
    case "drain budget":
      project.budget.spend();
      return project.budget.consume(0.5);
    case "list late":
      simulator.timing.listingMs = fault.byS * 1000;
      return () => void (simulator.timing.listingMs = 0);
    case "sell out":
      return simulator.catalogue.sellOut(fault.type);
    case "stale cache":
      return managers.interfere({ how: "hold", plural: fault.plural });
    case "lose API replies":
      return managers.interfere({ how: "drop", plural: fault.plural });
    case "kill manager":
      managers.kill();
      return undefined;
    case "kill manager during":
      return killDuring(world, fault);
    case "lose lease":
    case "cut API connections":
    case "restart API server":
      return managers.interfere({ how: "refuse" });
  }
}

/** With `before`, the request is still on its way when the manager dies, and takes effect some seconds later. */
function killDuring({ project, managers, clock }: World, fault: Extract<Fault, { effect: string }>): Injected {
  const held = project.faults.hold(fault.route, { beforeEffect: fault.effect === "before" });
  void held.reached.then(() => {
    managers.kill();
    clock.setTimer(15_000, () => held.clear());
  });
  return held;
}
