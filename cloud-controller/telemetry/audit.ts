/** The audit trail of both commands: a log line for each write to Hetzner, and an Event for each change that it made. */
import type { Caller } from "../../hetzner/budget.ts";
import type { WriteReport } from "../../hetzner/client.ts";
import { hasCode } from "../../hetzner/errors.ts";
import type { Unreadable } from "../../hetzner/replies.ts";
import type { EndedWrite, EventSink, Subject, Write } from "../../hetzner/writes.ts";
import { RecentMap } from "../../lib/recent-map.ts";
import { keyOf, type Logger } from "../../runtime/index.ts";

/** In a workload cluster, this stands for the cluster when an Event has no object, as after a Service has gone. */
export const CLUSTER_SUBJECT: Subject = { apiVersion: "v1", kind: "Namespace", metadata: { name: "kube-system" } };

const CHANGES: Record<string, [reason: string, verb: string]> = {
  create: ["ResourceCreated", "Created"],
  delete: ["ResourceDeleted", "Deleted"],
};

export function logWrite(logger: Logger, { caller, error, correlationID, ...write }: WriteReport): void {
  // A write that failed without a clear refusal may have taken effect.
  const result = !error ? "success" : error.unclear ? "unknown" : "refused";
  logger.info({ ...fieldsOf(write, caller), result, code: error?.code, correlationID }, "Write to Hetzner");
}

/** `events` is for the callers that bring none of their own. */
export function announceWrite(
  logger: Logger,
  events: EventSink,
  { error, ...write }: EndedWrite,
  caller: Caller,
): void {
  if (hasCode(error, "action_failed"))
    logger.warn({ ...fieldsOf(write, caller), err: error }, "Hetzner's action failed");
  const { subject, events: sink = events } = caller;
  if (!subject || hasOwnEvent(subject, write)) return;
  const [reason, verb] = CHANGES[write.operation] ?? ["ResourceChanged", "Changed"];
  const resource = [write.kind.replaceAll("_", " "), write.name, write.id && `(${write.id})`].filter(Boolean).join(" ");
  const how = [verb === "Changed" && write.operation, write.details].filter(Boolean).join(" ");
  if (!error) sink.audit(subject, reason, `${verb} ${resource}${how && `: ${how}`}.`);
  else if (error.unclear || error.code === "action_pending")
    sink.warning(
      subject,
      "WriteUnconfirmed",
      `Hetzner did not confirm ${write.operation} of ${resource}. It may have taken effect.`,
    );
}

/** Logs each unreadable item once, however often it is listed. */
export function logUnreadable(logger: Logger): (item: Unreadable) => void {
  const logged = new RecentMap<string, true>(1000);
  return ({ kind, id, problem }) => {
    const key = `${kind} ${id} ${problem}`;
    if (!logged.get(key)) logger.warn({ resource: kind, id, problem }, "Skipped an unreadable item in Hetzner's reply");
    logged.set(key, true);
  };
}

function fieldsOf({ operation, kind, id, name, details }: Write, { lane, subject }: Caller): object {
  return {
    operation,
    resource: kind,
    id,
    name,
    details,
    cluster: lane,
    kind: subject?.kind,
    key: subject && keyOf(subject),
  };
}

/** Whether the subject's controller reports the write in an Event of its own. */
function hasOwnEvent(subject: Subject & { spec?: { providerID?: string } }, { kind, operation }: Write): boolean {
  // EnsuringLoadBalancer, EnsuredLoadBalancer and UpdatedLoadBalancer name the load balancer and the actions.
  if (subject.kind === "Service") return kind === "load_balancer" && operation !== "delete" && operation !== "update";
  if (kind !== "server") return false;
  // Rebooting.
  if (subject.kind?.endsWith("Remediation")) return true;
  // ServerRunning stands for the create and for the steps of the first boot.
  const isNewMachine = subject.kind?.endsWith("Machine") === true && !subject.spec?.providerID;
  return isNewMachine && ["create", "attach_to_network", "poweron"].includes(operation);
}
