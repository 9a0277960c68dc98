import { isDeepStrictEqual } from "node:util";
import type { Caller } from "../../hetzner/budget.ts";
import { hasCode, HetznerError } from "../../hetzner/errors.ts";
import { LABEL } from "../../hetzner/ownership.ts";
import { Project } from "../../hetzner/project.ts";
import { Robot, type RobotCredentials } from "../../hetzner/robot.ts";
import { backoffDelayMs } from "../../lib/backoff.ts";
import { sleep } from "../../lib/clock.ts";
import { Informer, KubeError, type KubeObject, type LeaderContext } from "../../runtime/index.ts";
import type { CacheOptions, NodeContext } from "../context.ts";
import { isReady, nodeCache } from "../nodes.ts";
import { type ControllerPlan, controllersIn, runPlan } from "../plan.ts";
import { ServerDirectory } from "../server-directory.ts";
import { CLUSTER_SUBJECT, exportBudgets, reportingTo } from "../telemetry/index.ts";
import { clusterIDOf } from "./cluster-id.ts";
import { networkIDOf, type NetworkSettings } from "./network.ts";

const REREAD_MS = 10_000;

export interface StandaloneCredentials {
  token: string;
  robot: RobotCredentials | undefined;
}

export interface StandaloneSettings {
  plan: ControllerPlan;
  clusterName: string;
  /** Called again and again, as a mounted Secret can change. It throws when there are none. */
  readCredentials(): StandaloneCredentials;
  network: NetworkSettings | undefined;
  /** Absent when dedicated servers are off. */
  robot: { maxAgeMs: number } | undefined;
  hcloudEndpoint: string | undefined;
  robotEndpoint: string | undefined;
  userAgent: string;
}

/** Serves the cluster that the process runs in until the signal aborts. A wrong token or network rejects. */
export async function runStandalone(
  process: LeaderContext,
  settings: StandaloneSettings,
  stop: AbortSignal,
): Promise<void> {
  const { clock, logger, mayWrite } = process;
  const { userAgent } = settings;
  const reporting = reportingTo(process);
  const { onUnreadable } = reporting;
  const robot = new Robot({ clock, userAgent, endpoint: settings.robotEndpoint, signal: stop, onUnreadable });
  const beforeWrite = (): void => {
    if (!mayWrite()) throw new Error("This process no longer holds the lease, so it writes nothing.");
  };
  let credentials = settings.readCredentials();
  while (!stop.aborted) {
    const over = new AbortController();
    const signal = AbortSignal.any([stop, over.signal]);
    let context: NodeContext | undefined;
    const project = new Project({
      token: credentials.token,
      endpoint: settings.hcloudEndpoint,
      clock,
      userAgent,
      beforeWrite,
      ...reporting,
      // A server that stops or goes shows in its Node first.
      watchServers: () => context?.nodes.list().some((node) => !isReady(node)) ?? false,
    });
    signal.addEventListener("abort", () => project.close());
    exportBudgets(process.registry, () => [[settings.clusterName, project]], signal);
    const account = credentials.robot && robot.account(credentials.robot);
    const servers = new ServerDirectory({ clock, project, robot: settings.robot && { ...settings.robot, account } });
    const rotation = nextCredentials(process, settings, credentials, signal).finally(() => over.abort());
    try {
      context = await patiently(process, signal, () => contextOf(process, settings, { project, servers }, signal));
      logger.info({ controllers: controllersIn(settings.plan), clusterID: context.cluster.id }, "Starting controllers");
      await runPlan(context, settings.plan, signal);
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      over.abort();
    }
    credentials = await rotation;
  }
}

/** Resolves when they have changed, or with the present ones when the signal aborts. */
async function nextCredentials(
  { clock, logger }: LeaderContext,
  settings: StandaloneSettings,
  present: StandaloneCredentials,
  signal: AbortSignal,
): Promise<StandaloneCredentials> {
  while (!signal.aborted) {
    await sleep(clock, REREAD_MS, signal);
    try {
      const next = settings.readCredentials();
      if (!isDeepStrictEqual(next, present)) return next;
    } catch (error) {
      logger.warn({ err: error }, "Cannot read the credentials again, so the present ones stay in use");
    }
  }
  return present;
}

/** Rides out an outage of Hetzner or of the API server at the start. */
async function patiently<T>(
  { clock, logger }: LeaderContext,
  signal: AbortSignal,
  attempt: () => Promise<T>,
): Promise<T> {
  for (let failures = 1; ; failures += 1) {
    try {
      return await attempt();
    } catch (error) {
      const transient =
        (error instanceof HetznerError && error.unclear) ||
        hasCode(error, "api_unreachable", "budget_exhausted", "rate_limit_exceeded") ||
        (error instanceof KubeError && (error.status === 0 || error.status >= 500));
      if (!transient || signal.aborted) throw error;
      logger.warn({ err: error }, "Cannot start yet, retrying");
      await sleep(clock, backoffDelayMs({ baseMs: 1000, maxMs: 30_000 }, failures), signal);
    }
  }
}

async function contextOf(
  { kube, clock, logger, registry, events }: LeaderContext,
  settings: StandaloneSettings,
  { project, servers }: Pick<NodeContext, "project" | "servers">,
  signal: AbortSignal,
): Promise<NodeContext> {
  const caller: Caller = { priority: "urgent", lane: settings.clusterName, signal };
  await project.servers.load(caller);
  const networkID = settings.network && (await networkIDOf(settings.network, project, caller, logger));
  const id = await clusterIDOf(kube, project, caller);
  const informer = <T extends KubeObject>(options: CacheOptions<T>): Informer<T> =>
    new Informer({ ...options, kube, clock, logger });
  return {
    mode: "standalone",
    kube,
    nodes: informer(nodeCache),
    informer,
    events,
    clock,
    logger,
    registry,
    project,
    cluster: { id, namespace: "kube-system", name: settings.clusterName },
    // Without the name, which is a flag and may change.
    labels: { [LABEL.clusterID]: id },
    caller: (priority, callerSignal, subject = CLUSTER_SUBJECT) => ({
      ...caller,
      priority,
      signal: callerSignal,
      subject,
    }),
    servers,
    networkID,
    defaultLocation: undefined,
  };
}
