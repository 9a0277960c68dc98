import type { Project } from "../simulator/index.ts";
import type { LocalStack } from "../test/support/local-stack.ts";
import { repeat } from "../test/support/repeat.ts";
import { type ClusterView, watchCluster } from "./cluster-view.ts";
import type { Display } from "./display.ts";
import { cluster, type Step, type StepContext } from "./steps.ts";

function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

function rowsOf(view: ClusterView, project: Project): string[] {
  const resources = [
    count(project.networks.length, "network"),
    count(project.loadBalancers.length, "load balancer"),
    count(project.firewalls.length, "firewall"),
    count(project.placementGroups.length, "placement group"),
    count(project.servers.length, "server"),
  ];
  const row = (name: string, phase: string, rest = ""): string =>
    `${name.padEnd(36)} ${phase.padEnd(13)} ${rest}`.trimEnd();
  const phase = view.phase();
  return [
    ...(phase ? [row(`Cluster ${cluster.name}`, phase)] : []),
    ...view.machines().map((machine) => row(`Machine ${machine.name}`, machine.phase, machine.server)),
    `Hetzner: ${resources.join(", ")}`,
  ];
}

async function play(step: Step, context: StepContext, display: Display): Promise<void> {
  const { project } = context.stack;
  const startedAt = Date.now();
  const requestsBefore = project.requests.length;
  const cost = (): string =>
    `${Math.round((Date.now() - startedAt) / 1000)} s, ${count(project.requests.length - requestsBefore, "request")}`;
  const draw = (): void =>
    display.show(
      rowsOf(context.view, project),
      `${cost()}, ${Math.floor(project.budget.remaining)} left in the budget`,
    );
  display.say(`\n${step.title}`);
  const drawing = repeat(250, draw);
  const found = await step.run(context).finally(() => drawing.stop());
  draw();
  display.show([], "");
  display.say(`  Done: ${found} (${cost()})`);
}

/** Plays the steps in order, and ends with the requests that they cost. */
export async function tellStory(steps: readonly Step[], stack: LocalStack, display: Display): Promise<void> {
  const watching = new AbortController();
  const view = watchCluster(stack, cluster, watching.signal);
  try {
    for (const step of steps) await play(step, { stack, view }, display);
  } finally {
    watching.abort();
  }
  display.say(
    `\n${count(stack.project.requests.length, "request")} to Hetzner in all, of the 3600 that an hour allows:`,
  );
  const byRoute = Object.entries(stack.project.requestCounts()).sort(([, a], [, b]) => b - a);
  for (const [route, requests] of byRoute) display.say(`${String(requests).padStart(6)}  ${route}`);
}
