import { whenAborted } from "../lib/clock.ts";
import type { NodeContext } from "./context.ts";
import { runCSRController } from "./csr/controller.ts";
import type { IPAMSettings } from "./ipam/allocator.ts";
import { runIPAMController } from "./ipam/controller.ts";
import { type NodeSettings, runNodeController } from "./node/controller.ts";
import { runNodeLifecycleController } from "./node/lifecycle.ts";
import { runRouteController } from "./route/controller.ts";
import type { RouteSettings } from "./route/ownership.ts";
import { runServiceController, type ServiceSettings } from "./service/index.ts";

/** Which controllers serve a cluster, and how. One that is absent is off. */
export interface ControllerPlan {
  node?: NodeSettings | undefined;
  nodeLifecycle?: boolean | undefined;
  service?: ServiceSettings | undefined;
  route?: Omit<RouteSettings, "networkID"> | undefined;
  nodeIPAM?: IPAMSettings | undefined;
  csrApproval?: boolean | undefined;
}

export function controllersIn(plan: ControllerPlan): string[] {
  return Object.entries(plan).flatMap(([name, settings]) => (settings ? name : []));
}

/** Runs the planned controllers until the signal aborts. When one fails, the others are stopped before this rejects. */
export async function runPlan(context: NodeContext, plan: ControllerPlan, stop: AbortSignal): Promise<void> {
  const failed = new AbortController();
  const signal = AbortSignal.any([stop, failed.signal]);
  const { nodes, networkID } = context;
  const needNodes = [
    plan.node && runNodeController.bind(undefined, context, plan.node),
    plan.nodeLifecycle && runNodeLifecycleController.bind(undefined, context),
    plan.service && runServiceController.bind(undefined, context, plan.service),
    plan.route && networkID !== undefined && runRouteController.bind(undefined, context, { ...plan.route, networkID }),
    plan.nodeIPAM && runIPAMController.bind(undefined, context, plan.nodeIPAM),
  ].filter((run) => typeof run === "function");
  const runs = [
    whenAborted(signal),
    ...(plan.csrApproval ? [runCSRController(context, signal)] : []),
    // Approval is on for every hosted cluster, and does without the Nodes where nothing else caches them.
    ...(needNodes.length > 0 || (plan.csrApproval && context.mode === "standalone") ? [nodes.run(signal)] : []),
    ...needNodes.map((run) => nodes.synced.then(() => run(signal))),
  ];
  await Promise.all(runs.map((run) => run.catch((error: unknown) => failed.abort(error))));
  if (!stop.aborted) throw failed.signal.reason;
}
