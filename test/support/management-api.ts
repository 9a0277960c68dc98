import { readFileSync } from "node:fs";
import { join } from "node:path";
import { buildComponents, providerLabel } from "../../scripts/clusterctl-repository.ts";
import { clusterApiManifests, clusterApiVersion } from "../../scripts/tools.js";
import { type ApiAccess, type ApiServer, startApiServer } from "./api-server.ts";
import { assemble } from "./cleanup.ts";
import { writeKubeconfig } from "./kubeconfig.ts";
import { startManagerProcess } from "./manager-process.ts";
import { parseManifests } from "./manifests.ts";
import {
  newWebhookAddress,
  pointAtLoopback,
  type ProviderIdentity,
  providerIdentity,
  type WebhookAddress,
} from "./provider.ts";
import type { Manifest } from "./resources.ts";

export interface Installation {
  /** What config/default gives the manager. */
  readonly identity: ProviderIdentity;
  /** The log of the process that serves the webhooks. */
  readonly webhookLogFile: string;
}

export type ManagementApi = ApiServer & Installation;

/** Cluster API's core kinds at v1beta2 alone, which needs no conversion. */
async function coreCRDs(): Promise<Manifest[]> {
  const file = join(await clusterApiManifests(), "cluster-api", clusterApiVersion, "components.yaml");
  const documents = readFileSync(file, "utf8").split(/^---$/m);
  const wanted = documents.filter((text) => /^ {2}group: cluster\.x-k8s\.io$/m.test(text));
  return parseManifests(wanted.join("---")).map((crd) => {
    const spec = crd.spec as { versions: { name: string }[] };
    const versions = spec.versions.filter(({ name }) => name === "v1beta2");
    return { ...crd, spec: { ...spec, versions, conversion: { strategy: "None" } } };
  });
}

async function install(api: ApiAccess, objects: readonly Manifest[]): Promise<void> {
  const input = JSON.stringify({ apiVersion: "v1", kind: "List", items: objects });
  // Without the flag, kubectl first has the server render its whole OpenAPI description.
  await api.kubectl(["create", "--validate=false", "-f", "-"], { input });
  await api.kubectl(["wait", "--for=condition=Established", "crd", "--all"]);
}

/** The core CRDs and a provider's components, with the webhooks at the address and nothing of cert-manager's. */
export async function localComponents(text: string, webhook: WebhookAddress): Promise<Manifest[]> {
  const components = parseManifests(text).filter((object) => !object.apiVersion?.startsWith("cert-manager.io/"));
  for (const object of components) pointAtLoopback(object, webhook);
  return [...(await coreCRDs()), ...components];
}

/** Installs the core CRDs and config/default. Someone must then serve the webhooks at the address. */
export async function installProvider(
  api: ApiAccess,
): Promise<{ identity: ProviderIdentity; webhook: WebhookAddress }> {
  const webhook = await newWebhookAddress();
  await install(api, await localComponents(await buildComponents(), webhook));
  const identity = await providerIdentity(api, providerLabel);
  return { identity, webhook };
}

/**
 * An API server with Cluster API's core CRDs and all of config/default. A real manager serves the webhooks and
 * watches only its own namespace. Cluster API's controllers do not run.
 */
export function startManagementApi(): Promise<ManagementApi> {
  return assemble(async (cleanup) => {
    const api = await cleanup.own(startApiServer());
    const { identity, webhook } = await installProvider(api);
    const flags = [`--namespace=${identity.namespace}`, "--leader-elect=false"];
    const kubeconfig = writeKubeconfig(identity.credentials);
    const manager = await cleanup.own(startManagerProcess({ kubeconfig, webhook, flags }));
    return { ...api, identity, webhookLogFile: manager.logFile };
  });
}
