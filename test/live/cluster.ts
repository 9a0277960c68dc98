// A cluster of the default flavor in a real project, made by caphz and Cluster API as processes of this machine.
import type { Location, Price } from "../../hetzner/wire.ts";
import { createCluster } from "../journey/create.ts";
import { Journey } from "../journey/journey.ts";
import { deleteCluster } from "../journey/remove.ts";
import { serveTraffic } from "../journey/serve.ts";
import { describeClusters } from "../support/diagnosis.ts";
import { startManagementCluster } from "../support/management-cluster.ts";
import { resourcesOfCluster } from "./clean-up.ts";
import { unusedPublicKey } from "./life-cycle.ts";
import type { Session, Target } from "./session.ts";

export interface ClusterSettings {
  location: string;
  serverType: string;
  kubernetesVersion: string;
}

export interface ClusterRun {
  session: Session;
  target: Target;
  signal: AbortSignal;
  say: (line: string) => void;
}

interface Pricing {
  currency: string;
  server_types: { name: string; prices: Price[] }[];
  load_balancer_types: { name: string; prices: Price[] }[];
  primary_ips: { type: string; prices: Price[] }[];
}

const CLOSED_PORT = "http://127.0.0.1:1";

async function priceStatement(session: Session, { location, serverType }: ClusterSettings): Promise<string> {
  const { pricing } = await session.must<{ pricing: Pricing }>("Read prices", "GET /pricing");
  const items = {
    [serverType]: pricing.server_types.find(({ name }) => name === serverType),
    lb11: pricing.load_balancer_types.find(({ name }) => name === "lb11"),
    "IPv4 address": pricing.primary_ips.find(({ type }) => type === "ipv4"),
  };
  let total = 0;
  for (const [name, item] of Object.entries(items)) {
    const price = item?.prices.find((each) => each.location === location);
    if (!price) throw new Error(`Hetzner has no price for ${name} in ${location}. Check --server-type and --location.`);
    total += 2 * Number(price.price_hourly.net);
  }
  return `Two ${serverType} with IPv4 addresses and two lb11 cost ${total.toFixed(4)} ${pricing.currency} net for each hour begun.`;
}

/** Creates the SSH key that the template names. There are no fallback types, so the stated price holds. */
async function prepareVariables(session: Session, settings: ClusterSettings): Promise<Record<string, string>> {
  const { locations } = await session.must<{ locations: Location[] }>("List locations", "GET /locations");
  const key = { ...session.own("ssh-key"), public_key: unusedPublicKey() };
  await session.must("Create an SSH key", "POST /ssh_keys", key);
  return {
    KUBERNETES_VERSION: settings.kubernetesVersion,
    HCLOUD_REGION: settings.location,
    HCLOUD_NETWORK_ZONE: locations.find(({ name }) => name === settings.location)?.network_zone ?? "",
    HCLOUD_CONTROL_PLANE_MACHINE_TYPE: settings.serverType,
    HCLOUD_CONTROL_PLANE_FALLBACK_TYPES: "[]",
    HCLOUD_WORKER_MACHINE_TYPE: settings.serverType,
    HCLOUD_WORKER_FALLBACK_TYPES: "[]",
    SSH_KEY_NAME: key.name,
  };
}

/** When this ends, caphz has stopped, so nothing makes again what a clean-up then deletes. */
export async function runCluster(
  { session, target, signal, say }: ClusterRun,
  settings: ClusterSettings,
): Promise<void> {
  say(await priceStatement(session, settings));
  say("Starting a management cluster on this machine");
  const endpoints = { url: target.endpoint, robotUrl: CLOSED_PORT, metadataUrl: CLOSED_PORT };
  const management = await startManagementCluster({ simulator: endpoints });
  const failures = (): string[] => (signal.aborted ? ["Interrupted"] : []);
  const journey = new Journey({ management, name: session.clusterName, say: (line) => say(`    ${line}`), failures });
  try {
    const variables = await prepareVariables(session, settings);
    say(`Creating the cluster ${session.clusterName}`);
    await createCluster(journey, target.token, variables);
    say("Running a Deployment behind a load balancer");
    await serveTraffic(journey);
    say("Deleting the cluster");
    say(`Passed: ${await deleteCluster(journey, () => resourcesOfCluster(session))}.`);
  } catch (error) {
    if (!signal.aborted) (await describeClusters(management)).split("\n").forEach(say);
    // caphz may be stopped in the middle of a create.
    session.unclearAtMs = Date.now();
    throw error;
  } finally {
    await management.stop();
    await journey.cleanup.run();
  }
}
