// The standalone cloud controller as its manifests would run it, and the kubelets that it serves.
import { join } from "node:path";
import { type Node, nodes, PROVIDED_NODE_IP, UNINITIALIZED_TAINT } from "../../cloud-controller/nodes.ts";
import { parseCloudControllerOptions } from "../../cmd/cloud-controller/options.ts";
import { startCloudController } from "../../cmd/cloud-controller/start.ts";
import type { Service } from "../../cmd/shared/process-lifetime.ts";
import { createLogger, type KubeObject, Registry, type Resource } from "../../runtime/index.ts";
import type { Project, Simulator, wire } from "../../simulator/index.ts";
import type { ApiAccess } from "./api-server.ts";
import { productClock } from "./clock.ts";
import { eventually } from "./eventually.ts";
import { writeKubeconfig } from "./kubeconfig.ts";
import { hetznerEnvironment } from "./manager-process.ts";
import { applyManifests, parseManifests } from "./manifests.ts";
import { run } from "./process.ts";
import { tokenOf } from "./provider.ts";
import type { Deployment } from "./resources.ts";

interface Event extends KubeObject {
  reason: string;
  message: string;
  involvedObject: { name: string };
}

export interface NodeFields {
  providerID?: string;
  podCIDR?: string;
  nodeIP?: string;
  labels?: Record<string, string>;
  /** Default true. */
  ready?: boolean;
  /** Without the taint of a kubelet that waits for its cloud provider. */
  initialized?: boolean;
}

const events: Resource<Event> = { group: "", version: "v1", plural: "events", kind: "Event", namespaced: true };

/** Applies the shipped manifests. Resolves to their ServiceAccount's kubeconfig and the container's arguments. */
export async function installCloudController(api: ApiAccess): Promise<{ kubeconfig: string; args: string[] }> {
  const folder = join(import.meta.dirname, "../../config/cloud-controller-manager");
  const objects = parseManifests(await run("kustomize", ["build", folder]));
  await applyManifests(api, objects);
  const deployment = objects.find(({ kind }) => kind === "Deployment") as unknown as Deployment;
  const { serviceAccountName, containers } = deployment.spec.template.spec;
  const token = await tokenOf(api, "kube-system", serviceAccountName);
  return { kubeconfig: writeKubeconfig({ ...api, token }), args: containers[0]?.args ?? [] };
}

export interface InProcessSettings {
  kubeconfig: string;
  simulator: Simulator;
  env: Record<string, string>;
  flags?: readonly string[];
}

/** Starts it inside this process, on the simulator's clock. It listens on nothing. */
export async function startInProcessCloudController(
  settings: InProcessSettings,
): Promise<Service & { logs(): string; metrics(): Promise<string> }> {
  const { kubeconfig, simulator, env, flags = [] } = settings;
  const args = [`--kubeconfig=${kubeconfig}`, "--leader-elect=false", "--metrics-bind-addr=0", ...flags];
  const options = parseCloudControllerOptions(args, { ...hetznerEnvironment(simulator), ...env });
  const lines: string[] = [];
  const logger = createLogger({ level: "debug", output: { write: (line) => void lines.push(line) } });
  const registry = new Registry();
  const service = await startCloudController(options, { clock: productClock(simulator.clock), logger, registry });
  service.done.catch((error: unknown) => logger.error({ err: error }, "The cloud controller ended"));
  return { ...service, logs: () => lines.join(""), metrics: () => registry.metrics() };
}

export function addNetwork(project: Project, name = "pods"): wire.Network {
  const subnets = [{ type: "cloud", network_zone: "eu-central", ip_range: "10.0.0.0/24" }];
  return project.asUser("POST", "/networks", { name, ip_range: "10.0.0.0/8", subnets }).network;
}

/** A running server, as a person at the console would make it. */
export function addServer(project: Project, name: string, fields: object = {}): wire.Server {
  const request = { name, server_type: "cx23", image: "ubuntu-24.04", location: "fsn1", ...fields };
  const { server } = project.asUser("POST", "/servers", request);
  return project.server(server.id) ?? server;
}

export function routesOf(project: Project): string[] {
  const routes = project.networks.flatMap((network) => network.routes);
  return routes.map(({ destination, gateway }) => `${destination} ${gateway}`).toSorted();
}

/** What a kubelet does at its first start. */
export function registerNode({ kube }: Pick<ApiAccess, "kube">, name: string, fields: NodeFields = {}): Promise<Node> {
  const { providerID, podCIDR, nodeIP, labels, ready = true, initialized } = fields;
  const taints = initialized ? [] : [{ key: UNINITIALIZED_TAINT, value: "true", effect: "NoSchedule" }];
  const spec = { providerID, podCIDR, podCIDRs: podCIDR ? [podCIDR] : undefined, taints };
  return kube.create(nodes, {
    metadata: { name, labels, annotations: nodeIP ? { [PROVIDED_NODE_IP]: nodeIP } : {} },
    spec,
    status: { conditions: [{ type: "Ready", status: ready ? "True" : "Unknown" }] },
  });
}

export async function setReady({ kube }: Pick<ApiAccess, "kube">, name: string, ready: boolean): Promise<void> {
  const status = { conditions: [{ type: "Ready", status: ready ? "True" : "Unknown" }] };
  await kube.strategicPatch(nodes, { name }, { status }, { subresource: "status" });
}

export function nodeNamed({ kube }: ApiAccess, name: string): Promise<Node | undefined> {
  return kube.get(nodes, { name });
}

export async function taintsOf(api: ApiAccess, name: string): Promise<string[] | undefined> {
  const node = await nodeNamed(api, name);
  return node && (node.spec.taints ?? []).map(({ key }) => key);
}

/** Waits until the Node has no taint left. */
export function whenInitialized(api: ApiAccess, name: string): Promise<Node> {
  return eventually(async () => {
    const node = await nodeNamed(api, name);
    if (node && !node.spec.taints?.length) return node;
    throw new Error(`Node ${name} is not initialised: ${JSON.stringify(node?.spec)}`);
  });
}

/** Waits for an event about the object that matches as "Reason: message". */
export function whenEvent({ kube }: ApiAccess, name: string, pattern: RegExp): Promise<void> {
  return eventually(async () => {
    const found = await kube.list(events, { fieldSelector: `involvedObject.name=${name}` });
    const lines = found.map(({ reason, message }) => `${reason}: ${message}`);
    if (!lines.some((line) => pattern.test(line)))
      throw new Error(`${name} has no event ${pattern}: ${lines.join("; ")}`);
  });
}

/** Lets the next test use the same API server. */
export async function clearCluster({ kube }: ApiAccess): Promise<void> {
  const paths = [
    "/api/v1/nodes",
    "/api/v1/namespaces/default/events",
    "/apis/certificates.k8s.io/v1/certificatesigningrequests",
  ];
  await Promise.all(paths.map((path) => kube.request({ method: "DELETE", path })));
}
