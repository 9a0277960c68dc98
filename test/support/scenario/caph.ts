/** Builds what CAPH v1.1 leaves behind, at Hetzner and at v1beta1, with every name spelt out. */
import { randomBytes } from "node:crypto";
import { clusters, hetznerClusters, infraMachines, machines } from "../../../controllers/shared/objects/index.ts";
import { type KubeClient, type Resource, secrets } from "../../../runtime/index.ts";
import type { Project, wire } from "../../../simulator/index.ts";
import type { Manifest } from "../resources.ts";
import { aServer } from "../simulator-session.ts";
import { ownedBy, setToken, TestCluster, TestMachine } from "./cluster.ts";

export const GROUP = "infrastructure.cluster.x-k8s.io";
const SINCE = "2025-01-01T00:00:00Z";

export function atV1beta1(kind: string): Resource<Manifest> {
  return { group: GROUP, version: "v1beta1", kind, plural: `${kind.toLowerCase()}s`, namespaced: true };
}

/** Unique, since tests share an API server and their simulators give out the same IDs. */
export function aName(): string {
  return `shop-${randomBytes(3).toString("hex")}`;
}

export interface CaphCloud {
  readonly name: string;
  readonly labels: Record<string, string>;
  readonly network: wire.Network;
  readonly balancer: wire.LoadBalancer;
  readonly group: wire.PlacementGroup;
}

export function buildCaphCloud(project: Project, name = aName()): CaphCloud {
  const labels = { [`caph-cluster-${name}`]: "owned" };
  const subnets = [{ type: "cloud", ip_range: "10.0.0.0/24", network_zone: "eu-central" }];
  const { network } = project.asUser("POST", "/networks", { name, labels, ip_range: "10.0.0.0/16", subnets });
  const check = { protocol: "tcp", port: 6443, interval: 15, timeout: 10, retries: 3 };
  const service = { protocol: "tcp", listen_port: 443, destination_port: 6443, proxyprotocol: false };
  const { id } = project.asUser("POST", "/load_balancers", {
    name: `${name}-kube-apiserver-x7k2p`,
    labels,
    load_balancer_type: "lb11",
    location: "fsn1",
    network: network.id,
    services: [{ ...service, health_check: check }],
  }).load_balancer;
  const group = { name: `${name}-control-plane`, type: "spread", labels };
  return {
    name,
    labels,
    network,
    balancer: project.asUser("GET", `/load_balancers/${id}`).load_balancer,
    group: project.asUser("POST", "/placement_groups", group).placement_group,
  };
}

/** Both of CAPH's lists, or for an older release the old one alone. */
function conditionsOf(types: readonly string[], older: boolean | undefined, status = "True"): object {
  const old = ["Ready", ...types].map((type) => ({ type, status, lastTransitionTime: SINCE }));
  const conditions = old.map((each) => ({ ...each, reason: each.type, message: "" }));
  return { conditions: old, v1beta2: older ? undefined : { conditions } };
}

interface Common {
  spec?: Record<string, unknown>;
  /** As v1.0 stored it: the other spelling of the finalizer, and one list of conditions. */
  older?: boolean;
  /** As after a move or a restore. */
  withoutStatus?: boolean;
}

export interface CaphClusterOptions extends Common {
  cloud?: CaphCloud;
  metadata?: object;
}

export interface CaphMachineOptions extends Common {
  controlPlane?: boolean;
  /** `created`: CAPH stopped before it wrote the provider ID. */
  caught?: "booting" | "created";
  server?: wire.Server;
}

export interface Place {
  kube: KubeClient;
  namespace: string;
  project: Project;
}

async function store(kube: KubeClient, kind: string, object: Manifest, status: object, options: Common) {
  const finalizer = options.older ? `${kind.toLowerCase()}.${GROUP}` : `${GROUP}/${kind.toLowerCase()}`;
  const metadata = { finalizers: [finalizer], ...object.metadata };
  const stored = await kube.create(atV1beta1(kind), { ...object, metadata });
  if (!options.withoutStatus) await kube.mergePatch(atV1beta1(kind), metadata, { status }, { subresource: "status" });
  return stored;
}

function specOf({ balancer }: CaphCloud): object {
  return {
    controlPlaneRegions: ["fsn1"],
    controlPlaneEndpoint: { host: balancer.public_net.ipv4.ip, port: 443 },
    controlPlaneLoadBalancer: { region: "fsn1" },
    hcloudNetwork: { enabled: true },
    hcloudPlacementGroups: [{ name: "control-plane", type: "spread" }],
    sshKeys: { hcloud: [] },
    hetznerSecretRef: { name: "hcloud", key: { hcloudToken: "hcloud" } },
  };
}

function statusOf({ network, balancer, group }: CaphCloud, older: boolean | undefined): object {
  return {
    ready: true,
    failureDomains: { fsn1: { controlPlane: true } },
    networkStatus: { id: network.id },
    controlPlaneLoadBalancer: { id: balancer.id, ipv4: balancer.public_net.ipv4.ip, ipv6: "<nil>" },
    hcloudPlacementGroups: [{ id: group.id, name: "control-plane", type: "spread" }],
    ...conditionsOf(["HCloudTokenAvailable", "LoadBalancerReady", "NetworkReady", "TargetClusterReady"], older),
  };
}

export class CaphCluster extends TestCluster {
  readonly cloud: CaphCloud;
  readonly #project: Project;

  constructor({ kube, namespace, project }: Place, cloud: CaphCloud) {
    super(kube, hetznerClusters, namespace, cloud.name);
    this.cloud = cloud;
    this.#project = project;
  }

  static async leftBehind(place: Place, options: CaphClusterOptions = {}): Promise<CaphCluster> {
    const { kube, namespace, project } = place;
    const { cloud = buildCaphCloud(project) } = options;
    const { name } = cloud;
    const infrastructureRef = { apiGroup: GROUP, kind: "HetznerCluster", name };
    const owner = await kube.create(clusters, { metadata: { namespace, name }, spec: { infrastructureRef } });
    const labels = { "cluster.x-k8s.io/cluster-name": name };
    const metadata = { namespace, name, labels, ownerReferences: ownedBy(owner), ...options.metadata };
    const object = { metadata, spec: { ...specOf(cloud), ...options.spec } };
    const stored = await store(kube, "HetznerCluster", object, statusOf(cloud, options.older), options);
    const status = {
      initialization: { infrastructureProvisioned: true },
      failureDomains: [{ name: "fsn1", controlPlane: true }],
    };
    await kube.mergePatch(clusters, metadata, { status }, { subresource: "status" });
    await setToken(kube, namespace, project.token);
    const marks = {
      labels: { "caph.environment": "owned" },
      finalizers: [`${GROUP}/caph-secret`],
      ownerReferences: ownedBy(stored),
    };
    await kube.mergePatch(secrets, { namespace, name: "hcloud" }, { metadata: marks });
    return new CaphCluster(place, cloud);
  }

  /** A server with CAPH's labels, for the machine `<cluster>-<suffix>`. */
  caphServer(suffix: string, { controlPlane, caught }: CaphMachineOptions = {}): wire.Server {
    const { labels, network, group, balancer } = this.cloud;
    const name = `${this.name}-${suffix}`;
    const request = aServer(name, {
      labels: { ...labels, "machine.caph-name": name, machine_type: controlPlane ? "control_plane" : "worker" },
      networks: [network.id],
      placement_group: controlPlane ? group.id : undefined,
    });
    const { server } = this.#project.asUser("POST", "/servers", request, { wait: !caught });
    const target = { type: "server", server: { id: server.id }, use_private_ip: true };
    if (controlPlane && !caught)
      this.#project.asUser("POST", `/load_balancers/${balancer.id}/actions/add_target`, target);
    return server;
  }

  async caphMachine(suffix: string, options: CaphMachineOptions = {}): Promise<TestMachine & { serverID: number }> {
    const { kube, namespace } = this;
    const { controlPlane, caught, server = this.caphServer(suffix, options) } = options;
    const name = `${this.name}-${suffix}`;
    const labels = {
      "cluster.x-k8s.io/cluster-name": this.name,
      ...(controlPlane && { "cluster.x-k8s.io/control-plane": "" }),
    };
    const owner = await kube.create(machines, {
      metadata: { namespace, name, labels },
      spec: {
        clusterName: this.name,
        bootstrap: { dataSecretName: name },
        infrastructureRef: { apiGroup: GROUP, kind: "HCloudMachine", name },
      },
    });
    const providerID = caught === "created" ? undefined : `hcloud://${server.id}`;
    // Neither the type nor the image can be ordered any more.
    const spec = { type: "cx21", imageName: "ubuntu-20.04", providerID, ...options.spec };
    const status = {
      ready: !caught,
      bootState: caught ? "BootingToRealOS" : "OperatingSystemRunning",
      addresses: [{ type: "ExternalIP", address: "<nil>" }],
      ...conditionsOf(["HCloudTokenAvailable", "ServerAvailable"], options.older, caught && "False"),
    };
    const metadata = { namespace, name, labels, ownerReferences: ownedBy(owner, true) };
    await store(kube, "HCloudMachine", { metadata, spec }, status, options);
    const machine = new TestMachine(kube, infraMachines("HCloudMachine"), namespace, name);
    this.machines.push(machine);
    return Object.assign(machine, { serverID: server.id });
  }

  /** Waits until caphz has adopted the cluster and reconciled it. */
  async adopted(reason = "Adopted"): Promise<void> {
    await this.reaches(reason, "Adopted");
    await this.reaches("Ready", "CredentialsReady");
    await this.ready();
  }
}

/** The writes to Hetzner so far, other than of labels alone. */
export function writesBeyondLabels(project: Project): string[] {
  return project
    .writes()
    .filter(({ method, body }) => method !== "PUT" || Object.keys(body ?? {}).join() !== "labels")
    .map(({ method, path }) => `${method} ${path}`);
}
