import { providerIDOf } from "../../hetzner/addresses.ts";
import type { Caller } from "../../hetzner/budget.ts";
import { mayBeSameHost, shortHostName } from "../../lib/host-name.ts";
import { nameOf, type NodeContext, type NodeServer, type ServerLookup } from "../context.ts";

/**
 * The server of the kubelet that asks: the one of its name. A server that was renamed is found by its Node's provider
 * ID. A kubelet chooses that ID itself, so it counts only if no other Node has the same ID or that server's name.
 */
export async function serverOfRequester(
  { servers, nodes }: NodeContext,
  name: string,
  caller: Caller,
): Promise<ServerLookup> {
  const named = await servers.named(name, caller);
  const providerID = nodes.current ? nodes.get(name)?.spec.providerID : undefined;
  if ("server" in named || !providerID) return named;
  const found = await servers.withProviderID(providerID, caller);
  if (!("server" in found)) return found;
  const serverName = nameOf(found);
  const namesakes = nodes
    .keysByIndex("host", shortHostName(serverName))
    .filter((each) => mayBeSameHost(each, serverName));
  const sameID = providerIDsOf(found).flatMap((each) => nodes.keysByIndex("providerID", each));
  const rival = [...sameID, ...namesakes].find((each) => each !== name);
  if (!rival) return found;
  return {
    kind: "refused",
    message: `${named.message} Its Node names ${providerID}, which may be the server of Node ${rival}.`,
  };
}

function providerIDsOf({ kind, server }: NodeServer): string[] {
  return kind === "cloud"
    ? [providerIDOf(server)]
    : [`hrobot://${server.server_number}`, `hcloud://bm-${server.server_number}`];
}
