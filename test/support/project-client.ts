/** The fixture of the project client's tests: a simulated project on a fast clock, and clients for it. */
import { test as base } from "vitest";
import type { Caller } from "../../hetzner/budget.ts";
import type { CreateRequest } from "../../hetzner/collection.ts";
import { LABEL, ownerLabels } from "../../hetzner/ownership.ts";
import { Project, type ProjectOptions } from "../../hetzner/project.ts";
import type { Labels } from "../../hetzner/wire.ts";
import { type Project as Cloud, type Simulator, startSimulator, type wire } from "../../simulator/index.ts";
import { type FastClock, fastClock, productClock } from "./clock.ts";

export interface World {
  clock: FastClock;
  simulator: Simulator;
  cloud: Cloud;
  /** A new client, with empty caches. */
  open: (options?: Partial<ProjectOptions>) => Project;
  /** Adds running servers of ours, named s-0 and so on. */
  fill: (count: number) => wire.Server[];
  caller: Caller;
}

const cluster = { id: "0123456789abcdef", namespace: "team", name: "prod" };

export function labelsOf(name: string): Labels {
  return ownerLabels(cluster, { kind: "HetznerMachine", name });
}

export function aServerOf(name: string): CreateRequest {
  return { name, labels: labelsOf(name), server_type: "cx23", image: "ubuntu-24.04", location: "fsn1" };
}

export const test = base.extend<{ world: World }>({
  world: async ({ signal }, use) => {
    const clock = fastClock(200);
    const simulator = await startSimulator({ clock });
    const cloud = simulator.addProject();
    const opened: Project[] = [];
    const open: World["open"] = (options = {}) => {
      const client = { token: cloud.token, endpoint: simulator.url, userAgent: "test", clock: productClock(clock) };
      const project = new Project({ ...client, serverSelector: LABEL.clusterID, ...options });
      opened.push(project);
      return project;
    };
    const fill: World["fill"] = (count) =>
      Array.from({ length: count }, (_, index) => cloud.asUser("POST", "/servers", aServerOf(`s-${index}`)).server);
    await use({
      clock,
      simulator,
      cloud,
      open,
      fill,
      caller: { priority: "create", lane: "a", signal, patient: true },
    });
    for (const project of opened) project.close();
    await simulator.close();
    clock.stop();
  },
});
