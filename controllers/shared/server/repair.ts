import { privateIP } from "../../../hetzner/addresses.ts";
import type { Firewall, Server } from "../../../hetzner/wire.ts";
import { ready } from "../../../runtime/index.ts";
import type { Result } from "../conditions/index.ts";
import { applyFirewall, type Attachment, findAttachment, resolveFirewalls } from "../resources/index.ts";
import type { ServerScope } from "./scope.ts";

export function lacksNetwork(server: Server, attachment: Attachment | undefined): boolean {
  return attachment !== undefined && privateIP(server, attachment.network.id) === undefined;
}

export function attachRequest(attachment: Attachment | undefined): object {
  return { network: attachment?.network.id, ip_range: attachment?.range };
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

/** Puts back a network or a firewall that was taken off by hand. The cluster's own firewalls are its reconciler's work. */
export async function repairServer(scope: ServerScope, server: Server): Promise<Result> {
  if (server.status !== "running") return ready();
  const attachment = await findAttachment(scope);
  if (attachment.state === "ready" && lacksNetwork(server, attachment.status))
    await scope.project.servers.act(server.id, "attach_to_network", attachRequest(attachment.status), scope.caller);
  return applyFirewalls(scope, server, await resolveFirewalls(scope, scope.spec.firewalls ?? [], "spec.firewalls"));
}
