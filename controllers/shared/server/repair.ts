import { privateIP } from "../../../hetzner/addresses.ts";
import { carries, roleLabels } from "../../../hetzner/ownership.ts";
import type { Firewall, Labels, Server } from "../../../hetzner/wire.ts";
import { ready, stalled } from "../../../runtime/index.ts";
import { type Result, worstOf } from "../conditions/index.ts";
import { applyFirewall, type Attachment, findAttachment, isInSubnet, resolveFirewalls } from "../resources/index.ts";
import type { ServerScope } from "./scope.ts";

export function lacksNetwork(server: Server, attachment: Attachment | undefined): boolean {
  return attachment !== undefined && privateIP(server, attachment.network.id) === undefined;
}

export function isOutsideSubnet(server: Server, attachment: Attachment | undefined): boolean {
  return (
    attachment !== undefined &&
    !lacksNetwork(server, attachment) &&
    !isInSubnet(server, attachment.network, attachment.subnet)
  );
}

export function attachRequest(attachment: Attachment | undefined): object {
  return { network: attachment?.network.id, ip_range: attachment?.subnet };
}

export async function applyFirewalls(
  scope: ServerScope,
  server: Server,
  firewalls: Result<Firewall[]>,
): Promise<Result> {
  if (firewalls.state !== "ready") return firewalls;
  for (const firewall of firewalls.status) await applyFirewall(scope, firewall, [server]);
  return ready();
}

/** Puts back what was taken off by hand. The cluster's own firewalls are its reconciler's work. */
export async function repairServer(scope: ServerScope, server: Server): Promise<Result> {
  const outcomes: Result[] = [];
  for (const repair of server.status === "running" ? [repairLabels, repairNetwork, repairFirewalls] : [repairLabels])
    outcomes.push(await scope.reconciliation.attempt(() => repair(scope, server)));
  return worstOf(outcomes);
}

/** Firewalls and load balancers select servers by label. Labels that someone has added stay. */
async function repairLabels({ project, caller, spec, role, labels }: ServerScope, server: Server): Promise<Result> {
  const wanted = { ...spec.labels, ...roleLabels(role) };
  const relabel = (current: Labels): Labels =>
    carries({ labels: current }, labels) ? { ...current, ...wanted } : current;
  if (!carries(server, wanted)) await project.servers.update(server.id, { relabel }, caller);
  return ready();
}

async function repairNetwork(scope: ServerScope, server: Server): Promise<Result> {
  const attachment = await findAttachment(scope);
  // The cluster's conditions say what is wrong with its network.
  if (attachment.state !== "ready") return ready();
  if (lacksNetwork(server, attachment.status))
    await scope.project.servers.act(server.id, "attach_to_network", attachRequest(attachment.status), scope.caller);
  if (!isOutsideSubnet(server, attachment.status)) return ready();
  const message = `Server ${server.id} is outside the cluster's subnet ${attachment.status?.subnet}. It keeps working. Replace it if your rules rely on that range.`;
  return stalled("OutsideSubnet", message);
}

async function repairFirewalls(scope: ServerScope, server: Server): Promise<Result> {
  return applyFirewalls(scope, server, await resolveFirewalls(scope, scope.spec.firewalls ?? [], "spec.firewalls"));
}
