import { expect } from "vitest";
import { hetznerClusters, infraMachines } from "../../controllers/shared/objects/index.ts";
import { getCondition } from "../../runtime/index.ts";
import type { Project, Simulator } from "../../simulator/index.ts";
import { eventually } from "./eventually.ts";
import { generateCluster, type GenerateOptions, templateVariables, withExternalEtcd } from "./local-template.ts";
import type { ManagementCluster } from "./management-cluster.ts";
import { applyManifests, secretManifest } from "./manifests.ts";
import { machines, type Manifest, namespaces } from "./resources.ts";

export function patiently<T>(check: () => T | Promise<T>): Promise<T> {
  return eventually(check, { timeoutMs: 420_000, intervalMs: 1000 });
}

/** One user of a stack that tests share: a namespace, and a Hetzner project whose request log is theirs alone. */
export class Tenant {
  readonly namespace: string;
  readonly project: Project;
  /** Where its objects are now. */
  management: ManagementCluster;

  constructor(stack: { simulator: Simulator; management: ManagementCluster }, namespace: string, project?: Project) {
    this.namespace = namespace;
    this.management = stack.management;
    this.project = project ?? stack.simulator.addProject({ sshKeys: [templateVariables.SSH_KEY_NAME] });
  }

  kubectl(args: readonly string[], input?: readonly Manifest[]): Promise<string> {
    const list = input && JSON.stringify({ apiVersion: "v1", kind: "List", items: input });
    return this.management.kubectl([`--namespace=${this.namespace}`, ...args], { input: list });
  }

  /** Creates the namespace, and applies the objects followed by the project's token. */
  async apply(objects: readonly Manifest[]): Promise<void> {
    await this.management.kube.apply(namespaces, { metadata: { name: this.namespace } });
    const token = secretManifest({ name: "hcloud" }, { hcloud: this.project.token });
    await applyManifests(this.management, [...objects, token], this.namespace);
  }

  /** A shipped template as a cluster named `prod`, ready to apply. */
  async generate(options: Partial<GenerateOptions> = {}): Promise<Manifest[]> {
    const { namespace, management } = this;
    return withExternalEtcd(await generateCluster(management.clusterctl, { name: "prod", namespace, ...options }));
  }

  /** Waits until there are this many Machines, each with a ready Node and a server, and no other server. */
  running(count: number, version: string = templateVariables.KUBERNETES_VERSION): Promise<void> {
    return patiently(async () => {
      const { management, namespace, project } = this;
      const found = await management.kube.list(machines, { namespace });
      const states = found.map(({ spec, status }) => {
        return [status?.phase, spec.version, getCondition(status?.conditions, "Ready")?.status];
      });
      expect(states).toEqual(Array.from({ length: count }, () => ["Running", version, "True"]));
      const providerIDs = new Set(found.map(({ spec }) => spec.providerID));
      expect(new Set(project.servers.map(({ id }) => `hcloud://${id}`))).toEqual(providerIDs);
      await this.expectCurrent();
    });
  }

  /** What kstatus asks of an object before it calls it Current. */
  async expectCurrent(): Promise<void> {
    const { management, namespace } = this;
    const clusters = await management.kube.list(hetznerClusters, { namespace });
    const servers = await management.kube.list(infraMachines("HetznerMachine"), { namespace });
    expect(clusters).toHaveLength(1);
    for (const { metadata, status } of [...clusters, ...servers]) {
      const observed = { observedGeneration: metadata.generation };
      expect(status).toMatchObject(observed);
      expect(getCondition(status?.conditions, "Ready")).toMatchObject({ status: "True", ...observed });
    }
  }

  writes(): string[] {
    return this.project.writes().map(({ method, path }) => `${method} ${path}`);
  }
}
