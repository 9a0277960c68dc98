import { describeFailure } from "../../hetzner/actions.ts";
import { privateIP } from "../../hetzner/addresses.ts";
import { hasCode } from "../../hetzner/errors.ts";
import type { Server } from "../../hetzner/wire.ts";
import { ready, stalled, waiting } from "../../runtime/index.ts";
import type { Attachment } from "../cluster/lookup.ts";
import { SLOW_RETRY_MS } from "../shared/failures.ts";
import type { Result, Setback } from "../shared/reasons.ts";
import type { MachineScope, Memory } from "./scope.ts";

/** A server is briefly off, or without its network, on an ordinary boot too. */
const GRACE_MS = 4000;
/** Large snapshots take minutes. */
const BOOT_DEADLINE_MS = 15 * 60_000;
const TRIES = 3;
const STEP_REFUSALS = [
  "locked",
  "conflict",
  "server_already_attached",
  "service_error",
  "no_subnet_available",
  "resource_limit_exceeded",
  "ip_not_available",
  "invalid_input",
];

type Start = NonNullable<Memory["start"]>;

const starting = (server: Server, retryAfterMs?: number): Setback =>
  waiting("ServerStarting", `Server ${server.id} is starting.`, retryAfterMs);

export function lacksNetwork(server: Server, attachment: Attachment | undefined): attachment is Attachment {
  return attachment !== undefined && privateIP(server, attachment.network.id) === undefined;
}

/** Ready once a new server runs with its network. Steps that failed are repeated, and a server that never boots is removed. */
export async function startServer(
  scope: MachineScope,
  server: Server,
  attachment: Attachment | undefined,
): Promise<Result> {
  const { memory, pass, project } = scope;
  const nowMs = pass.context.clock.now();
  if (server.status === "running" && !lacksNetwork(server, attachment)) return ready();
  if (server.status !== "off" && server.status !== "running") {
    const start = startOf(scope, server);
    start.sinceMs = Infinity;
    const leftMs = start.deadlineMs - nowMs;
    if (leftMs > 0 || !["initializing", "starting"].includes(server.status))
      return starting(server, Math.max(leftMs, 60_000));
    return discard(scope, server, `It was still ${server.status} after ${BOOT_DEADLINE_MS / 60_000} minutes.`);
  }
  const start = startOf(scope, server);
  const command = lacksNetwork(server, attachment) ? "attach_to_network" : "poweron";
  const tries = start.tries.get(command) ?? 0;
  start.sinceMs = Math.min(start.sinceMs, nowMs);
  // A server that was created stopped waits for us, and needs no grace the first time.
  const planned = attachment?.range !== undefined && tries === 0;
  const waitMs = Math.min(GRACE_MS * 2 ** tries, 5 * 60_000);
  if (!planned && !project.servers.readSince(scope.ownerKey, start.sinceMs + waitMs, false))
    return memory.retry && tries >= TRIES ? stalled("ServerFailedToStart", memory.retry.why) : starting(server);
  const hopeless = planned ? undefined : await diagnose(scope, server, tries);
  return hopeless ?? send(scope, server, start, command, attachment);
}

/** The deadline counts from when we first see the server, as an old one may have been waiting for us all along. */
function startOf({ memory, pass }: MachineScope, { id: serverID }: Server): Start {
  if (memory.start?.serverID !== serverID) {
    const deadlineMs = pass.context.clock.now() + BOOT_DEADLINE_MS;
    memory.start = { serverID, deadlineMs, sinceMs: Infinity, tries: new Map() };
  }
  return memory.start;
}

/** Reads what became of the server's actions. Undefined when another try is worth it. */
async function diagnose(scope: MachineScope, server: Server, tries: number): Promise<Setback | undefined> {
  const { project, caller, memory, pass } = scope;
  const history = await project.servers.history(server.id, caller);
  const failed = history.find((action) => action.status === "error");
  const why = failed ? describeFailure(failed) : "Its actions did not finish.";
  const overdue = pass.context.clock.now() > startOf(scope, server).deadlineMs;
  const busy = history.some((action) => action.status === "running");
  const broken = history.some((action) => action.command === "create_server" && action.status === "error");
  if (server.status === "off" && (broken || tries >= TRIES || (busy && overdue))) return discard(scope, server, why);
  // A server that runs has used its bootstrap data, so it is kept, and the attachment is tried ever more slowly.
  if (server.status === "running" && tries >= TRIES - 1)
    memory.retry = { atMs: 0, why: `Server ${server.id} runs without its private network. ${why}` };
  if (!busy) return undefined;
  const start = startOf(scope, server);
  start.sinceMs =
    pass.context.clock.now() + Math.min(60_000, (pass.context.clock.now() - Date.parse(server.created)) / 4);
  return starting(server, 1);
}

async function send(
  scope: MachineScope,
  server: Server,
  start: Start,
  command: string,
  attachment: Attachment | undefined,
): Promise<Setback> {
  const body = command === "poweron" ? undefined : { network: attachment?.network.id, ip_range: attachment?.range };
  start.sinceMs = scope.pass.context.clock.now();
  start.tries.set(command, (start.tries.get(command) ?? 0) + 1);
  try {
    await scope.project.servers.command(server, command, body, scope.caller);
  } catch (error) {
    // Only Hetzner's word that the step cannot be done counts against the server: an outage does not.
    if (!hasCode(error, ...STEP_REFUSALS)) {
      start.tries.set(command, (start.tries.get(command) ?? 1) - 1);
      throw error;
    }
  }
  return starting(server);
}

/** Removes a server that never booted. A stopped one is billed like any other. */
async function discard(scope: MachineScope, server: Server, why: string): Promise<Setback> {
  const { project, caller } = scope;
  const history = await project.servers.history(server.id, caller);
  // A machine that is restored without its provider ID finds a server that has run, and may hold data.
  if (history.some(({ command, status }) => command === "start_server" && status === "success"))
    return stalled(
      "ServerFailedToStart",
      `Server ${server.id} does not start, and is kept because it has run before. ${why} Power it on, or delete the Machine.`,
      SLOW_RETRY_MS,
    );
  await project.servers.read(server.id, caller);
  const fresh = project.servers.owned(scope.labels).find(({ id }) => id === server.id);
  if (fresh?.status !== server.status) return starting(server, 1);
  await project.servers.delete(server.id, caller);
  return noteFailedStart(scope, `Server ${server.id} never booted, and was removed. ${why}`);
}

/** Holds back the next create, for longer after each failure. */
export function noteFailedStart({ memory, pass }: MachineScope, why: string): Setback {
  const delayMs = Math.min(10 * 60_000, 15_000 * 2 ** memory.failedStarts);
  memory.failedStarts += 1;
  memory.start = undefined;
  memory.retry = { atMs: pass.context.clock.now() + delayMs, why: `${why} Another one is created after a pause.` };
  pass.context.events.warning(pass.object, "ServerFailedToStart", why);
  return waiting("ServerFailedToStart", memory.retry.why, delayMs);
}
