import { randomBytes } from "node:crypto";
import { startSimulator } from "../../simulator/index.ts";
import { Cleanup } from "../support/cleanup.ts";
import { namespaces } from "../support/resources.ts";
import { ElasticClock } from "./elastic-clock.ts";
import { Fleet } from "./fleet.ts";
import { addForeignResources } from "./foreign.ts";
import { Invariants } from "./invariants.ts";
import { Managers } from "./managers.ts";
import { describeStep, scheduleOf, type Step } from "./schedule.ts";
import type { Stage } from "./stage.ts";
import { act, inject, type World } from "./steps.ts";

const ROUND_MS = 2000;
/** Half an hour. */
const PATIENCE_ROUNDS = 900;
const events = { group: "", version: "v1", plural: "events", kind: "Event", namespaced: true };

export interface SeedResult {
  seed: number;
  /** Empty when the seed has passed. */
  problems: string[];
  /** The steps, Hetzner's requests and the managers' logs, by the fast clock. */
  trace: string;
  requests: number;
  /** Requests that met an injected fault or the rate limit, and actions that failed. */
  hits: number;
  managers: number;
}

/** Plays a seed's schedule in a namespace and a project of its own, waits for calm, and deletes everything. */
export async function runSeed(stage: Stage, seed: number): Promise<SeedResult> {
  const problems = new Set<string>();
  const fail = (problem: unknown): void =>
    void problems.add(problem instanceof Error ? (problem.stack ?? problem.message) : String(problem));
  const namespace = `seed-${seed}-${randomBytes(3).toString("hex")}`;
  const cleanup = new Cleanup();
  const world = await buildWorld(stage, seed, namespace, cleanup, fail);
  const { fleet, clock, managers } = world;
  const invariants = new Invariants(world, fail);
  const notes: [atMs: number, text: string][] = [];
  const note = (text: string): void => void notes.push([clock.now(), text]);
  const reconcile = (): Promise<void> => clock.slowDuring(fleet.reconcile((what) => invariants.released(what)));
  const until = async (pending: () => string[], patience: number, what: string): Promise<void> => {
    for (let round = 0; problems.size === 0 && pending().length > 0; round += 1) {
      if (round > patience) return fail(`${what}:\n  ${pending().join("\n  ")}`);
      await clock.sleep(ROUND_MS);
      await reconcile();
    }
  };
  try {
    await managers.ensure();
    let playing = ["steps"];
    void play(world, scheduleOf(seed), note)
      .catch(fail)
      .then(() => (playing = []));
    await until(() => playing, Infinity, "");
    note("The faults have stopped");
    await reconcile();
    await until(() => invariants.differences(), PATIENCE_ROUNDS, "No convergence after the faults");
    note("Deleting the clusters");
    for (const life of fleet.lives) if (life.state === "wanted") life.state = "all at once";
    await until(() => invariants.differences(), PATIENCE_ROUNDS, "The deletion does not end");
    if (problems.size === 0) invariants.checkLeftovers();
    await checkOutput(world, namespace, invariants, fail);
  } catch (error) {
    fail(error);
  }
  await cleanup.run();
  return { seed, problems: [...problems], trace: traceOf(world, notes), ...countsOf(world) };
}

function countsOf({ simulator, project, managers }: World): Pick<SeedResult, "requests" | "hits" | "managers"> {
  const struck = simulator.requests.filter(({ fault, status }) => fault !== undefined || status === 429);
  const failed = project.actions.filter(({ status }) => status === "error");
  return { requests: simulator.requests.length, hits: struck.length + failed.length, managers: managers.all.length };
}

export function describeFailure({ seed, problems }: SeedResult): string {
  const schedule = scheduleOf(seed).map((step) => `  ${describeStep(step)}`);
  const replay = `Replay it with: npm run test:faults -- --seed ${seed}`;
  return [`Seed ${seed} failed.`, ...problems, "Its schedule:", ...schedule, replay].join("\n");
}

async function buildWorld(
  stage: Stage,
  seed: number,
  namespace: string,
  cleanup: Cleanup,
  fail: (problem: unknown) => void,
): Promise<World> {
  await stage.whileUp(() => stage.kube.create(namespaces, { metadata: { name: namespace } }));
  const clock = await cleanup.own(new ElasticClock());
  const simulator = await startSimulator({ clock, seed });
  cleanup.add(() => simulator.close());
  const [project, otherProject] = [simulator.addProject(), simulator.addProject()];
  addForeignResources(project, namespace);
  const fleet = new Fleet(stage, namespace, project);
  const watching = new AbortController();
  void fleet.watch(watching.signal);
  cleanup.add(() => watching.abort());
  const elected = scheduleOf(seed).some((step) => step.do === "lose lease");
  const managers = await cleanup.own(new Managers({ stage, namespace, clock, simulator, elected, fail }));
  const tokens = [project.token, otherProject.token];
  return { stage, clock, simulator, project, otherProject, fleet, managers, tokens };
}

async function play(world: World, steps: readonly Step[], note: (text: string) => void): Promise<void> {
  const underWay: Promise<void>[] = [];
  for (const step of steps) {
    if (step.afterS > 0) await world.clock.sleep(step.afterS * 1000);
    note(describeStep(step));
    const ending = "cluster" in step ? act(world, step) : inject(world, step);
    ending.catch(() => undefined);
    underWay.push(ending);
  }
  await Promise.all(underWay);
}

async function checkOutput(
  { stage, managers, fleet }: World,
  namespace: string,
  invariants: Invariants,
  fail: (problem: string) => void,
): Promise<void> {
  const recorded = JSON.stringify(await stage.whileUp(() => stage.kube.list(events, { namespace })));
  invariants.checkSecrets("an Event", recorded);
  invariants.checkSecrets("an object", JSON.stringify([...fleet.lives, ...fleet.members].map(({ object }) => object)));
  if (recorded.includes('"reason":"Orphan')) fail("Something was taken for an orphan");
  for (const manager of managers.all) {
    const metrics = await manager.metrics();
    invariants.checkSecrets("the log", manager.logs());
    invariants.checkSecrets("the metrics", metrics);
    if (/_panics_total\S* [1-9]/.test(metrics)) fail("A reconciler threw an error that only a defect can cause");
  }
}

function traceOf({ simulator, managers }: World, notes: readonly [number, string][]): string {
  const requests = simulator.requests.map((request): [number, string] => {
    const { time, method, path, query, body, status, errorCode, fault, written } = request;
    const target = decodeURIComponent(query.toString()).replaceAll(/caphz[\w.-]*\/|&?(sort|per_page|page)=[^&]*/g, "");
    const parts = [method, path, target, body?.name, status, errorCode, fault, written.join(",")];
    return [time, `    ${parts.filter(Boolean).join(" ")}`];
  });
  const lines = [...notes, ...requests].toSorted(([a], [b]) => a - b);
  const timeline = lines.map(([atMs, text]) => `${((atMs - (lines[0]?.[0] ?? 0)) / 1000).toFixed(1)} ${text}`);
  return [...timeline, ...managers.all.map((manager, index) => `--- manager ${index}\n${manager.logs()}`)].join("\n");
}
