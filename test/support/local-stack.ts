import { type Project, type Simulator, type SimulatorOptions, startSimulator } from "../../simulator/index.ts";
import { assemble } from "./cleanup.ts";
import { Guests } from "./guests/index.ts";
import { generateCluster, type GenerateOptions, templateVariables, withExternalEtcd } from "./local-template.ts";
import { type ManagementCluster, type ManagementClusterOptions, startManagementCluster } from "./management-cluster.ts";
import { applyManifests, secretManifest } from "./manifests.ts";
import type { Manifest } from "./resources.ts";

export interface LocalStackOptions extends Omit<ManagementClusterOptions, "simulator"> {
  simulatorOptions?: SimulatorOptions;
}

/** Everything that a user has, with a simulated Hetzner. */
export interface LocalStack {
  readonly simulator: Simulator;
  readonly project: Project;
  readonly management: ManagementCluster;
  readonly guests: Guests;
  /** Applies the project's token and a shipped template, and returns what it applied. */
  createCluster(options: GenerateOptions): Promise<Manifest[]>;
  /** One more management cluster on the same Hetzner, as a target for `clusterctl move`. */
  addManagementCluster(): Promise<ManagementCluster>;
  stop(): Promise<void>;
}

export function startLocalStack({ simulatorOptions, ...options }: LocalStackOptions = {}): Promise<LocalStack> {
  return assemble(async (cleanup) => {
    const simulator = await startSimulator({ bootMs: 2000, actionMs: 200, selectorMs: 500, ...simulatorOptions });
    cleanup.add(() => simulator.close());
    const project = simulator.addProject({ sshKeys: [templateVariables.SSH_KEY_NAME] });
    const management = await cleanup.own(startManagementCluster({ ...options, simulator }));
    const guests = await cleanup.own(new Guests(simulator));
    guests.follow(management);
    return {
      simulator,
      project,
      management,
      guests,
      async createCluster(cluster: GenerateOptions) {
        const { namespace = "default" } = cluster;
        const manifests = [
          secretManifest({ name: "hcloud", namespace }, { hcloud: project.token }),
          ...(await withExternalEtcd(await generateCluster(management.clusterctl, cluster))),
        ];
        await applyManifests(management, [{ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } }]);
        await applyManifests(management, manifests);
        return manifests;
      },
      async addManagementCluster() {
        const added = await cleanup.own(startManagementCluster({ ...options, simulator }));
        guests.follow(added);
        return added;
      },
    };
  });
}
