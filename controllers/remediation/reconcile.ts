import { PAUSED_ANNOTATION } from "../../api/names.ts";
import type { HetznerMachine, HetznerRemediation } from "../../api/v1beta2/index.ts";
import { serverIDIn } from "../../hetzner/addresses.ts";
import { HetznerError } from "../../hetzner/errors.ts";
import { carries } from "../../hetzner/ownership.ts";
import type { Project } from "../../hetzner/project.ts";
import type { Server } from "../../hetzner/wire.ts";
import { getCondition, keyOf, ready, setCondition, timestamp, waiting } from "../../runtime/index.ts";
import { accessMachine, callerFor, labelsOf } from "../shared/access.ts";
import { setbackOf } from "../shared/failures.ts";
import { infraMachines, isMachineKind, type Machine, machines } from "../shared/kinds.ts";
import type { Pass } from "../shared/pass.ts";
import type { Result } from "../shared/reasons.ts";
import { hasAnnotation, isDeleting } from "../shared/state.ts";
import { decide, OUTAGES, REMEDIATE_ANNOTATION, VERDICT_MS } from "./decide.ts";

type RemediationPass = Pass<HetznerRemediation>;

interface Patient {
  readonly machine: Machine;
  readonly infraMachine: HetznerMachine;
}

const PHASE = { running: "Running", waiting: "Waiting", succeeded: "Succeeded", deleting: "Deleting machine" } as const;
const SKIP_ANNOTATION = "cluster.x-k8s.io/skip-remediation";
const RETRY_MS = 15_000;

export async function applyRemediation(pass: RemediationPass): Promise<Result> {
  const { context, object, status } = pass;
  const machine = context.caches.machineOf(object);
  const infraMachine = machine && context.caches.infraMachineOf(machine);
  if (!machine || !infraMachine) return waiting("WaitingForMachine", "No Machine of this provider owns the request.");
  const last = pass.condition("Ready");
  if (last?.reason === "Replacing" && isHandedOver(machine)) return waiting("Replacing", last.message);
  if (isDeleting(machine)) {
    status.phase = PHASE.deleting;
    return waiting("Replacing", "The Machine is being deleted.");
  }
  if (
    hasAnnotation(machine, SKIP_ANNOTATION) ||
    [machine, infraMachine].some((each) => hasAnnotation(each, PAUSED_ANNOTATION))
  ) {
    return waiting("Paused", `Machine ${machine.metadata.name} is paused or exempt from remediation.`);
  }
  status.phase ??= PHASE.running;
  await noteReboot(pass, infraMachine);
  return takeStep(pass, { machine, infraMachine });
}

async function takeStep(pass: RemediationPass, patient: Patient): Promise<Result> {
  const { context, object, status } = pass;
  const requestedAtMs = Date.parse(object.metadata.creationTimestamp ?? "");
  const step = decide({
    ...patient,
    requestedAtMs,
    strategy: object.spec.strategy,
    status,
    nowMs: context.clock.now(),
  });
  switch (step.do) {
    case "healthy":
      // A new request can arrive before the verdict that caused it.
      if (!status.retryCount) return waiting("WaitingForHealthCheck", "The Machine is not marked as unhealthy.");
      status.phase = PHASE.succeeded;
      return ready();
    case "blind":
      return waiting("WaitingForHealthCheck", "Cluster API cannot reach the workload cluster, so nothing is judged.");
    case "let-start":
      return waiting(
        "ServerStarting",
        "The server is late, which is not held against the machine. Waiting for its Node.",
        step.delayMs,
      );
    case "wait":
      pass.requeueAfter(step.delayMs);
      return status.lastRecovered ? ready() : rebooting(pass);
    case "recover":
      pass.requeueAfter(VERDICT_MS);
      return recover(pass, patient.machine);
    case "reboot":
      return reboot(pass, patient);
    case "replace":
      return replace(pass, patient, step.why);
  }
}

function rebooting({ status, object }: RemediationPass): Result {
  return waiting(
    "Rebooting",
    `Waiting for the Node after reboot ${status.retryCount} of ${object.spec.strategy?.retryLimit}.`,
  );
}

/** Starts the cooldown. It cannot wait for the recovery, as the health check deletes the request then. */
async function noteReboot({ context, status, signal }: RemediationPass, infraMachine: HetznerMachine): Promise<void> {
  const lastRemediatedAt = status.lastRemediated;
  if (!lastRemediatedAt || infraMachine.status?.lastRemediatedAt === lastRemediatedAt) return;
  const { kind } = infraMachine;
  if (!isMachineKind(kind)) return;
  const patch = { status: { lastRemediatedAt } };
  const write = context.kube.mergePatch(infraMachines(kind), infraMachine.metadata, patch, {
    subresource: "status",
    signal,
  });
  await context.caches.infraMachines[kind].track(keyOf(infraMachine), write);
}

async function recover({ context, status, signal }: RemediationPass, machine: Machine): Promise<Result> {
  if (hasAnnotation(machine, REMEDIATE_ANNOTATION)) {
    const patch = { metadata: { annotations: { [REMEDIATE_ANNOTATION]: null } } };
    await context.caches.machines.track(
      keyOf(machine),
      context.kube.mergePatch(machines, machine.metadata, patch, { signal }),
    );
  }
  Object.assign(status, { phase: PHASE.succeeded, lastRecovered: timestamp(context.clock.now()) });
  return ready();
}

/** A fresh look at the machine's own server, which also shows that Hetzner answers and the token is right. */
async function examine(
  pass: RemediationPass,
  infraMachine: HetznerMachine,
): Promise<Result<{ project: Project; server?: Server }>> {
  const access = await accessMachine(pass.context, infraMachine);
  if (access.state !== "ready") return { ...access, retryAfterMs: RETRY_MS };
  const { project, identity } = access.status;
  const id = serverIDIn(infraMachine.spec.providerID);
  if (id === undefined) {
    // The outage may be the very reason why it has no server.
    if (project.health === "ok") return ready({ project });
    const reason = project.health === "throttled" ? "RateLimited" : "APIUnreachable";
    return waiting(reason, "Hetzner's API is not usable at present, which is not held against the machine.", RETRY_MS);
  }
  const server = await project.servers.read(id, callerFor(infraMachine, "urgent", pass.signal));
  return ready({ project, server: server && carries(server, labelsOf(identity, infraMachine)) ? server : undefined });
}

async function reboot(pass: RemediationPass, patient: Patient): Promise<Result> {
  const { context, object, status } = pass;
  const busySince = status.busySince;
  // An outage must not use up the time that a busy server is given.
  status.busySince = undefined;
  const found = await examine(pass, patient.infraMachine);
  if (found.state !== "ready") return found;
  const { project, server } = found.status;
  if (!server) return handOver(pass, patient.machine, "Its server no longer exists, or is no longer its own.");

  // A hung kernel ignores the polite request. CAPH's kind promises soft reboots only.
  const again = status.retryCount && object.kind === "HetznerRemediation" ? "reset" : "reboot";
  const command = server.status === "off" ? "poweron" : again;
  const refusal = await send(pass, project, server, command);
  const nowMs = context.clock.now();
  const patienceMs = Math.max(VERDICT_MS, (object.spec.strategy?.timeoutSeconds ?? 0) * 1000);
  if (refusal && (!busySince || nowMs - Date.parse(busySince) < patienceMs)) {
    status.busySince = busySince ?? timestamp(nowMs);
    return waiting("ServerBusy", refusal, RETRY_MS);
  }
  const retryCount = (status.retryCount ?? 0) + 1;
  Object.assign(status, {
    phase: PHASE.waiting,
    retryCount,
    lastRemediated: timestamp(nowMs),
    lastRecovered: undefined,
  });
  if (!refusal)
    context.events.normal(
      patient.machine,
      "Rebooting",
      `Sent ${command} to server ${server.id}, attempt ${retryCount}.`,
    );
  // The next pass notes the reboot on the machine, once it is safely counted here.
  pass.requeueAfter(0);
  return rebooting(pass);
}

/** Resolves to Hetzner's refusal, if there is one. An outage is thrown. */
async function send(
  pass: RemediationPass,
  project: Project,
  server: Server,
  command: string,
): Promise<string | undefined> {
  try {
    await project.servers.command(server, command, undefined, callerFor(pass.object, "urgent", pass.signal));
    return undefined;
  } catch (error) {
    if (!(error instanceof HetznerError) || error.code === "maintenance" || OUTAGES.has(setbackOf(error).reason))
      throw error;
    return error.message;
  }
}

async function replace(pass: RemediationPass, { machine, infraMachine }: Patient, why: string): Promise<Result> {
  const found = await examine(pass, infraMachine);
  return found.state === "ready" ? handOver(pass, machine, why) : found;
}

function isHandedOver(machine: Machine): boolean {
  return getCondition(machine.status?.conditions, "OwnerRemediated")?.status === "False";
}

/** The owner replaces the Machine, and a control plane checks etcd's quorum first. Deleting it would skip that. */
async function handOver({ context, status, signal }: RemediationPass, cached: Machine, why: string): Promise<Result> {
  // The cache holds only some of the conditions, and the list is written whole.
  const machine = await context.kube.get(machines, cached.metadata, { signal });
  if (!machine || machine.metadata.resourceVersion !== cached.metadata.resourceVersion) {
    return waiting("WaitingForHealthCheck", "The Machine has just changed.", 1000);
  }
  if (!isHandedOver(machine)) {
    const { generation: observedGeneration, resourceVersion } = machine.metadata;
    const update = {
      type: "OwnerRemediated",
      status: "False",
      reason: "WaitingForRemediation",
      message: why,
      observedGeneration,
    } as const;
    const patch = {
      metadata: { resourceVersion },
      status: { conditions: setCondition(machine.status?.conditions, update, context.clock.now()) },
    };
    const write = context.kube.mergePatch(machines, machine.metadata, patch, { subresource: "status", signal });
    await context.caches.machines.track(keyOf(machine), write);
    context.events.warning(machine, "Replacing", `Asked the owner to replace the Machine. ${why}`);
  }
  status.phase = PHASE.deleting;
  return waiting("Replacing", why);
}
