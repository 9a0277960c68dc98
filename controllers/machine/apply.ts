import { ignoredMachineFields } from "../../api/ignored-fields.ts";
import { BLOCK_MOVE_ANNOTATION } from "../../api/names.ts";
import type { HetznerMachine } from "../../api/v1beta2/index.ts";
import { providerIDOf, serverIDIn } from "../../hetzner/addresses.ts";
import { carries } from "../../hetzner/ownership.ts";
import type { Server } from "../../hetzner/wire.ts";
import { keyOf, ready, stalled, waiting } from "../../runtime/index.ts";
import { applyFirewall } from "../cluster/firewalls.ts";
import { findAttachment, resolveFirewalls } from "../cluster/lookup.ts";
import { REMEDIATE_ANNOTATION } from "../remediation/decide.ts";
import { reportIgnoredFields } from "../shared/ignored-fields.ts";
import { machines } from "../shared/kinds.ts";
import type { Pass } from "../shared/pass.ts";
import type { Result } from "../shared/reasons.ts";
import { annotation, hasAnnotation, isControlPlane, isDeleting, STATE } from "../shared/state.ts";
import { createServer } from "./create.ts";
import { originOf } from "./origin.ts";
import { firewallsOf } from "./plan.ts";
import { type MachineScope, type Memory, openMachine } from "./scope.ts";
import { lacksNetwork, noteFailedStart, startServer } from "./start.ts";
import { deprecationsOf, statusOf } from "./status.ts";

export async function applyMachine(pass: Pass<HetznerMachine>, memory: Memory): Promise<Result> {
  const { context, object } = pass;
  reportIgnoredFields(pass, ignoredMachineFields(object.spec));
  if (!object.spec.providerID && !annotation(object, STATE.creating)) {
    const origin = originOf(context.caches, object);
    if (origin.state !== "ready") return origin;
  }
  const opened = await pass.attempt(() => openMachine(pass, memory, isControlPlane(object) ? "urgent" : "create"));
  // A token that cannot see says nothing about the server.
  if (opened.state !== "ready") return { ...opened, passing: true };
  const scope = opened.status;
  const found = object.spec.providerID ? await findRecorded(scope) : await provision(scope);
  if (found.state !== "ready") {
    if (found.reason === "ServerGone") await askForReplacement(scope);
    return found;
  }
  const server = found.status;
  // CAPH writes the provider ID before the server has booted.
  if (
    !pass.status.initialization?.provisioned &&
    ["initializing", "starting"].includes(server.status) &&
    pass.status.bootState
  )
    return waiting("ServerStarting", `Server ${server.id} is starting.`);
  const blocked = annotation(pass.object, STATE.creating) !== undefined;
  await pass.store({
    finalizer: true,
    spec: { providerID: providerIDOf(server) },
    annotations: blocked ? { [STATE.creating]: "", [BLOCK_MOVE_ANNOTATION]: null } : {},
  });
  if (!object.spec.providerID) {
    const { name, id, server_type: type, location } = server;
    context.events.normal(object, "ServerRunning", `Server ${name} (${id}) runs as ${type.name} in ${location.name}.`);
  }
  Object.assign(pass.status, statusOf(server, pass.status, true), { initialization: { provisioned: true } });
  const repaired = await pass.attempt(() => repair(scope, server));
  if (repaired.state === "ready") pass.removeCondition("ServerUpToDate");
  else pass.report("ServerUpToDate", repaired);
  await pass.attempt(() => warnOfRetirement(scope, server));
  const stopped = server.status === "off" || server.status === "stopping";
  return stopped
    ? stalled("ServerStopped", `Server ${server.id} is off. Power it on, or let a MachineHealthCheck deal with it.`)
    : ready();
}

/** Ready with the server once it runs. Until then the machine has no provider ID, and a failed start can be made again. */
async function provision(scope: MachineScope): Promise<Result<Server>> {
  const { pass, project, memory } = scope;
  let [server] = project.servers.owned(scope.labels);
  if (!server) {
    Object.assign(pass.status, { serverID: undefined, instanceState: undefined, addresses: undefined });
    if (memory.start) return noteFailedStart(scope, `Server ${memory.start.serverID} vanished before it booted.`);
    const pauseMs = (memory.retry?.atMs ?? 0) - pass.context.clock.now();
    if (memory.retry && pauseMs > 0) return waiting("ServerFailedToStart", memory.retry.why, pauseMs);
    const origin = originOf(pass.context.caches, pass.object);
    const created = origin.state === "ready" ? await createServer(scope, origin.status) : origin;
    if (created.state !== "ready") return created;
    server = created.status;
  }
  Object.assign(pass.status, statusOf(server, pass.status, false));
  const attachment = await findAttachment(scope);
  if (attachment.state !== "ready") return attachment;
  const started = await startServer(scope, server, attachment.status);
  if (started.state !== "ready") return started;
  const guarded = await applyMissingFirewalls(scope, server);
  if (guarded.state !== "ready") return guarded;
  memory.start = memory.retry = undefined;
  return ready(server);
}

/** Hetzner applies each firewall in an action that can fail alone, and the spec can change during a boot. */
async function applyMissingFirewalls(scope: MachineScope, server: Server): Promise<Result> {
  const firewalls = await firewallsOf(scope);
  if (firewalls.state !== "ready") return firewalls;
  for (const firewall of firewalls.status) await applyFirewall(scope, firewall, [server]);
  return ready();
}

/** The annotation makes a MachineHealthCheck act at once, without waiting for the Node to time out. */
async function askForReplacement({ pass: { context, object, signal } }: MachineScope): Promise<void> {
  const machine = context.caches.machineOf(object);
  if (!machine || isDeleting(machine) || hasAnnotation(machine, REMEDIATE_ANNOTATION)) return;
  const patch = { metadata: { uid: machine.metadata.uid, annotations: { [REMEDIATE_ANNOTATION]: "" } } };
  const write = context.kube.mergePatch(machines, machine.metadata, patch, { signal });
  await context.caches.machines.track(keyOf(machine), write);
}

/** The server of the provider ID. It counts as gone only on a 404, with a token that is known to be the right one. */
export async function findRecorded({ pass, project, caller, labels, memory }: MachineScope): Promise<Result<Server>> {
  const { providerID } = pass.object.spec;
  const id = serverIDIn(providerID);
  const server =
    id === undefined || memory.gone ? undefined : (project.servers.get(id) ?? (await project.servers.read(id, caller)));
  if (id === undefined || (server && !carries(server, labels))) {
    return stalled(
      "ServerNotOwned",
      `spec.providerID ${providerID} does not name a server with this machine's labels, so it is left alone. Restore the labels, or delete the Machine.`,
    );
  }
  if (server && server.status !== "deleting") return ready(server);
  memory.gone = !server;
  pass.status.instanceState = undefined;
  return stalled(
    "ServerGone",
    `Server ${id} no longer exists, and a machine never gets a second one. Delete the Machine, or let a MachineHealthCheck replace it.`,
  );
}

/** Puts back a network or a firewall that was taken off by hand. The cluster's own firewalls are its reconciler's work. */
async function repair(scope: MachineScope, server: Server): Promise<Result> {
  const { project, caller, pass } = scope;
  if (server.status !== "running") return ready();
  const attachment = await findAttachment(scope);
  if (attachment.state === "ready" && lacksNetwork(server, attachment.status)) {
    await project.servers.act(
      server.id,
      "attach_to_network",
      { network: attachment.status.network.id, ip_range: attachment.status.range },
      caller,
    );
  }
  const firewalls = await resolveFirewalls(scope, pass.object.spec.firewalls ?? [], "spec.firewalls");
  if (firewalls.state !== "ready") return firewalls;
  for (const firewall of firewalls.status) await applyFirewall(scope, firewall, [server]);
  return ready();
}

async function warnOfRetirement({ project, caller, pass }: MachineScope, server: Server): Promise<Result> {
  if (project.health !== "ok") return ready();
  const notes = deprecationsOf(server, await project.catalogue.serverTypes({ ...caller, priority: "background" }));
  if (!notes) pass.removeCondition("Deprecated");
  else if (pass.condition("Deprecated")?.status !== "True")
    pass.context.events.warning(pass.object, "Deprecated", notes);
  if (notes)
    pass.setCondition(
      "Deprecated",
      "True",
      "Deprecated",
      `${notes} The server keeps running. Roll to a template with a current one.`,
    );
  return ready();
}
