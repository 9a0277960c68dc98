import { parse } from "yaml";
import type { Caller } from "../../hetzner/budget.ts";
import type { Project } from "../../hetzner/project.ts";
import { isRecord } from "../../lib/json.ts";
import type { Logger } from "../../runtime/index.ts";

const METADATA_DEADLINE_MS = 5000;

export interface NetworkSettings {
  /** An ID or a name. */
  reference: string;
  /** Where to ask whether this process's own server is in the network. Absent when the check is off. */
  metadataEndpoint: string | undefined;
}

/** The ID of the configured network. Throws when there is none, or when this process's server is not in it. */
export async function networkIDOf(
  { reference, metadataEndpoint }: NetworkSettings,
  { networks }: Project,
  caller: Caller,
  logger: Logger,
): Promise<number> {
  const byID = /^\d+$/.test(reference) ? await networks.resolve({ id: Number(reference) }, caller) : undefined;
  const network = byID ?? (await networks.resolve({ name: reference }, caller));
  if (!network) {
    throw new Error(`The project has no network ${JSON.stringify(reference)}. Correct HCLOUD_NETWORK or the token.`);
  }
  if (metadataEndpoint === undefined) return network.id;
  const attached = await attachedNetworks(metadataEndpoint, caller.signal).catch(() => undefined);
  if (!attached) logger.warn("The metadata service does not answer, so the network attachment is not checked");
  if (!attached || attached.includes(network.id)) return network.id;
  throw new Error(
    `This server is not attached to network ${network.name}. Attach it, or set HCLOUD_NETWORK_DISABLE_ATTACHED_CHECK to true.`,
  );
}

async function attachedNetworks(endpoint: string, signal: AbortSignal): Promise<unknown[] | undefined> {
  const reply = await fetch(`${endpoint.replace(/\/+$/, "")}/private-networks`, {
    redirect: "error",
    signal: AbortSignal.any([signal, AbortSignal.timeout(METADATA_DEADLINE_MS)]),
  });
  const text = await reply.text();
  const attachments: unknown = reply.ok && (parse(text) ?? []);
  return Array.isArray(attachments) ? attachments.filter(isRecord).map(({ network_id }) => network_id) : undefined;
}
