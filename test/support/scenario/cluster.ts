import { CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL } from "../../../api/names.ts";
import type { HetznerCluster, HetznerMachine } from "../../../api/v1beta2/index.ts";
import {
  clusters,
  hetznerClusters,
  infraMachines,
  type MachineKind,
  machines,
} from "../../../controllers/shared/objects/index.ts";
import type { OwnerReference } from "../../../lib/object-meta.ts";
import {
  type Condition,
  getCondition,
  type KubeClient,
  type KubeObject,
  type Resource,
  secrets,
} from "../../../runtime/index.ts";
import { eventually } from "../eventually.ts";

const GROUP = "infrastructure.cluster.x-k8s.io";

export interface ClusterOptions {
  name?: string;
  /** Laid over `DEFAULT_CLUSTER_SPEC`. A field set to undefined is left out. */
  spec?: Record<string, unknown>;
  annotations?: Record<string, string>;
  /** Fields for the Cluster's spec. */
  clusterSpec?: Record<string, unknown>;
}

export interface MachineOptions {
  kind?: MachineKind;
  controlPlane?: boolean;
  /** Laid over `DEFAULT_MACHINE_SPEC`. */
  spec?: Record<string, unknown>;
  failureDomain?: string;
  bootstrap?: { value: string; format?: string };
  annotations?: Record<string, string>;
}

/** What bootstrap data holds unless a test gives its own. It must never be logged. */
export const JOIN_SECRET = "join-token-abcdef.0123456789abcdef";
export const DEFAULT_CLUSTER_SPEC = {
  controlPlaneRegions: ["fsn1"],
  controlPlaneLoadBalancer: { region: "fsn1" },
  hcloudNetwork: { enabled: true },
  hetznerSecretRef: { name: "hcloud", key: { hcloudToken: "hcloud" } },
};
export const DEFAULT_MACHINE_SPEC = { type: "cx23", imageName: "ubuntu-24.04" };

const base64 = (text: string): string => Buffer.from(text).toString("base64");

export function ownedBy({ apiVersion = "", kind = "", metadata }: KubeObject, controller?: boolean): OwnerReference[] {
  return [{ apiVersion, kind, name: metadata.name, uid: metadata.uid ?? "", controller }];
}

/** Creates or replaces the Secret that `DEFAULT_CLUSTER_SPEC` names. */
export async function setToken(kube: KubeClient, namespace: string, token: string, name = "hcloud"): Promise<void> {
  await kube.apply(
    secrets,
    { metadata: { namespace, name }, data: { hcloud: base64(token) } },
    { fieldManager: "test" },
  );
}

/** An object that a test waits on and edits. */
export class Handle<T extends KubeObject & { status?: { conditions?: Condition[] } }> {
  readonly kube: KubeClient;
  readonly resource: Resource<T>;
  readonly namespace: string;
  readonly name: string;

  constructor(kube: KubeClient, resource: Resource<T>, namespace: string, name: string) {
    this.kube = kube;
    this.resource = resource;
    this.namespace = namespace;
    this.name = name;
  }

  find(): Promise<T | undefined> {
    return this.kube.get(this.resource, this);
  }

  async get(): Promise<T> {
    const object = await this.find();
    if (!object) throw new Error(`${this.resource.kind} ${this.name} does not exist`);
    return object;
  }

  patch(patch: object): Promise<T> {
    return this.kube.mergePatch(this.resource, this, patch);
  }

  async condition(type = "Ready"): Promise<Condition | undefined> {
    return getCondition((await this.get()).status?.conditions, type);
  }

  /** Waits until a condition gives the reason for the present generation. */
  reaches(reason: string, type = "Ready"): Promise<Condition> {
    return eventually(async () => {
      const object = await this.get();
      const condition = getCondition(object.status?.conditions, type);
      if (condition?.reason === reason && condition.observedGeneration === object.metadata.generation) return condition;
      throw new Error(`${this.name}: waiting for ${type} to give ${reason}, and it is ${JSON.stringify(condition)}`);
    });
  }

  async ready(): Promise<T> {
    await this.reaches("Ready");
    return this.get();
  }

  async gone(): Promise<void> {
    await eventually(async () => {
      if (await this.find()) throw new Error(`${this.name} is still there: ${JSON.stringify(await this.condition())}`);
    });
  }
}

/** A Machine with its infrastructure machine, which is the object of the handle. */
export class TestMachine extends Handle<HetznerMachine> {
  /** Marks the Machine as deleting, as it is during its drain. */
  async drain(): Promise<void> {
    await this.kube.mergePatch(machines, this, { metadata: { finalizers: ["machine.cluster.x-k8s.io/test"] } });
    await this.kube.delete(machines, this);
  }

  /** Starts the deletion of the infrastructure machine. */
  async delete(): Promise<void> {
    await this.kube.delete(this.resource, this);
  }

  /** Deletes in Cluster API's order, and waits. */
  async remove(): Promise<void> {
    await this.drain();
    await this.delete();
    await this.gone();
    await this.kube.mergePatch(machines, this, { metadata: { finalizers: null } });
  }
}

/** A Cluster with its HetznerCluster, which is the object of the handle. It does by hand what Cluster API would. */
export class TestCluster extends Handle<HetznerCluster> {
  readonly machines: TestMachine[] = [];

  static async create(kube: KubeClient, namespace: string, options: ClusterOptions = {}): Promise<TestCluster> {
    const { name = "prod", annotations } = options;
    const infrastructureRef = { apiGroup: GROUP, kind: "HetznerCluster", name };
    const cluster = await kube.create(clusters, {
      metadata: { namespace, name },
      spec: { ...options.clusterSpec, infrastructureRef },
    });
    const metadata = {
      namespace,
      name,
      annotations,
      labels: { [CLUSTER_NAME_LABEL]: name },
      ownerReferences: ownedBy(cluster),
    };
    await kube.create(hetznerClusters, {
      metadata,
      spec: { ...DEFAULT_CLUSTER_SPEC, ...options.spec },
    } as unknown as HetznerCluster);
    return new TestCluster(kube, hetznerClusters, namespace, name);
  }

  /** Waits for Ready, and tells the Cluster. */
  async provisioned(): Promise<this> {
    await this.ready();
    return this.markProvisioned();
  }

  /** Cluster API copies the endpoint only once. So after a move, give the one that the Cluster has published. */
  async markProvisioned(published?: { host?: string; port?: number }): Promise<this> {
    const { spec, status } = await this.get();
    const patch = {
      status: { initialization: { infrastructureProvisioned: true }, failureDomains: status?.failureDomains },
    };
    if (spec.controlPlaneEndpoint?.host)
      await this.kube.mergePatch(clusters, this, {
        spec: { controlPlaneEndpoint: published ?? spec.controlPlaneEndpoint },
      });
    await this.kube.mergePatch(clusters, this, patch, { subresource: "status" });
    return this;
  }

  async pause(paused = true): Promise<void> {
    await this.kube.mergePatch(clusters, this, { spec: { paused } });
  }

  async addMachine(name: string, options: MachineOptions = {}): Promise<TestMachine> {
    const { kube, namespace } = this;
    const { kind = "HetznerMachine", failureDomain, annotations } = options;
    const { value, format } = options.bootstrap ?? {
      value: `#cloud-config\n# ${JOIN_SECRET}\n`,
      format: "cloud-config",
    };
    const labels = { [CLUSTER_NAME_LABEL]: this.name, ...(options.controlPlane && { [CONTROL_PLANE_LABEL]: "" }) };
    const data = { value: base64(value), ...(format && { format: base64(format) }) };
    await kube.apply(secrets, { metadata: { namespace, name }, data }, { fieldManager: "test" });
    const spec = {
      clusterName: this.name,
      bootstrap: { dataSecretName: name },
      infrastructureRef: { apiGroup: GROUP, kind, name },
      failureDomain,
    };
    const owner = await kube.create(machines, { metadata: { namespace, name, labels }, spec });
    const metadata = { namespace, name, labels, annotations, ownerReferences: ownedBy(owner, true) };
    await kube.create(infraMachines(kind), {
      metadata,
      spec: { ...DEFAULT_MACHINE_SPEC, ...options.spec },
    } as unknown as HetznerMachine);
    const machine = new TestMachine(kube, infraMachines(kind), namespace, name);
    this.machines.push(machine);
    return machine;
  }

  /** Adds `<prefix>-0` and so on, all at once. */
  addMachines(prefix: string, count: number, options?: MachineOptions): Promise<TestMachine[]> {
    return Promise.all(Array.from({ length: count }, (_, index) => this.addMachine(`${prefix}-${index}`, options)));
  }

  /** Starts the deletion of the Cluster, its machines and its HetznerCluster all at once, as deleting a namespace does. */
  async delete(): Promise<void> {
    await this.kube.mergePatch(clusters, this, { metadata: { finalizers: ["cluster.cluster.x-k8s.io/test"] } });
    await this.kube.delete(clusters, this);
    await Promise.all([...this.machines.map((machine) => machine.delete()), this.kube.delete(hetznerClusters, this)]);
  }

  async remove(): Promise<void> {
    await this.delete();
    await this.gone();
    await this.kube.mergePatch(clusters, this, { metadata: { finalizers: null } });
  }
}

export async function allReady(list: readonly TestMachine[]): Promise<HetznerMachine[]> {
  const objects: HetznerMachine[] = [];
  for (const machine of list) objects.push(await machine.ready());
  return objects;
}
