// Work that a manager leaves half done: Hetzner has carried out a create, and the reply never arrives.
import { expect } from "vitest";
import type { Project } from "../../../simulator/index.ts";
import { startApiServer } from "../api-server.ts";
import { registerNode } from "../cloud-controller.ts";
import { eventually } from "../eventually.ts";
import { DEFAULT_CLUSTER_SPEC, TestCluster } from "../scenario/cluster.ts";
import { BARE_CLUSTER, FULL_CLUSTER } from "../scenario/project.ts";
import { addService, linkWorkload, MANAGED_CERTIFICATE, services } from "./objects.ts";
import { addPlace, type Site } from "./site.ts";

/** Long enough for the next manager to look and find nothing, and within the 30 seconds that caphz allows a list. */
const LISTING_DELAY_MS = 25_000;

/** The object for whose sake a resource is created. */
interface Owner {
  /** Undefined once it is gone. */
  find(): Promise<unknown>;
  /** Starts its deletion. */
  delete(): Promise<unknown>;
}

/** A create that the manager is about to be asked for. */
export interface Work {
  readonly project: Project;
  /** Such as "POST /servers". */
  readonly route: string;
  /** Whether lists lack the new resource for a while. Default true. */
  readonly listedLate?: boolean;
  addOwner(): Promise<Owner>;
}

export interface LostCreate extends Work {
  readonly owner: Owner;
  /** The ID of what Hetzner made. */
  readonly id: number;
}

/** `kept`: the owner lives on. `deleted`: its deletion starts while the create is under way. */
const FATES = ["kept", "deleted"] as const;

const CLUSTER_RESOURCES = {
  networks: { hcloudNetwork: DEFAULT_CLUSTER_SPEC.hcloudNetwork },
  load_balancers: { controlPlaneLoadBalancer: DEFAULT_CLUSTER_SPEC.controlPlaneLoadBalancer },
  firewalls: { firewalls: FULL_CLUSTER.firewalls },
  placement_groups: { hcloudPlacementGroups: FULL_CLUSTER.hcloudPlacementGroups },
};

async function machineWork(site: Site, fate: string): Promise<[string, Work]> {
  const { kube, namespace, project } = await addPlace(site, `${fate}-machine`);
  const cluster = await (await TestCluster.create(kube, namespace, { spec: BARE_CLUSTER })).provisioned();
  return [`${fate} machine servers`, { project, route: "POST /servers", addOwner: () => cluster.addMachine("worker") }];
}

async function clusterWork(site: Site, fate: string, path: string, spec: object): Promise<[string, Work]> {
  const { kube, namespace, project } = await addPlace(site, `${fate}-${path.replace("_", "-")}`);
  const addOwner = (): Promise<Owner> => TestCluster.create(kube, namespace, { spec: { ...BARE_CLUSTER, ...spec } });
  return [`${fate} cluster ${path}`, { project, route: `POST /${path}`, addOwner }];
}

async function serviceWork(site: Site, fate: string): Promise<[string, Work][]> {
  const { kube, namespace, project } = await addPlace(site, `${fate}-services`);
  const workload = await site.cleanup.own(startApiServer({ etcd: site.api.etcd }));
  const hosted = { skipCreatingHetznerSecretInWorkloadCluster: true, cloudController: { service: { enabled: true } } };
  const cluster = await TestCluster.create(kube, namespace, { spec: { ...BARE_CLUSTER, ...hosted } });
  await linkWorkload(site.api, cluster, workload);
  await cluster.provisioned();
  const { providerID } = (await (await cluster.addMachine("worker")).ready()).spec;
  await registerNode(workload, "worker", { providerID, initialized: true });
  await cluster.reaches("Ready", "CloudControllerReady");

  // The certificate comes first, as its Service needs a load balancer whose reply does arrive.
  return Object.entries({ certificates: MANAGED_CERTIFICATE, load_balancers: {} }).map(([path, annotations]) => {
    const addOwner = async (): Promise<Owner> => {
      const { metadata } = await addService(workload, path.replace("_", "-"), annotations);
      return {
        find: () => workload.kube.get(services, metadata),
        delete: () => workload.kube.delete(services, metadata),
      };
    };
    // The first release stores nothing about a Service's create, so its deletion has no reason to wait for a list.
    const listedLate = fate === "kept";
    return [`${fate} Service ${path}`, { project, route: `POST /${path}`, addOwner, listedLate }];
  });
}

/** Sets up what each create needs. The keys are like "kept machine servers": fate, owner and Hetzner's path. */
export async function prepareWork(site: Site): Promise<Map<string, Work>> {
  const single = FATES.flatMap((fate) => [
    machineWork(site, fate),
    ...Object.entries(CLUSTER_RESOURCES).map(([path, spec]) => clusterWork(site, fate, path, spec)),
  ]);
  const [ofServices, others] = await Promise.all([
    Promise.all(FATES.map((fate) => serviceWork(site, fate))),
    Promise.all(single),
  ]);
  return new Map([...ofServices.flat(), ...others]);
}

async function loseReply({ simulator }: Site, work: Work): Promise<LostCreate> {
  const { project, route, listedLate = true } = work;
  let id: number | undefined;
  const noteID = (request: { written: readonly number[] }): void => {
    // The create runs right after this function, so the delay is on for that one resource alone.
    simulator.timing.listingMs = listedLate ? LISTING_DELAY_MS : 0;
    queueMicrotask(() => {
      simulator.timing.listingMs = 0;
      id = request.written[0];
    });
  };
  project.faults.before(route, noteID);
  project.faults.hold(route);
  const owner = await work.addOwner();
  return eventually(() => {
    expect(id, `the resource of ${route}`).toBeTypeOf("number");
    return { ...work, owner, id: Number(id) };
  });
}

/** Resolves while the manager waits for all of the replies. Kill it before its requests time out. */
export async function loseReplies(site: Site, prepared: Map<string, Work>): Promise<Map<string, LostCreate>> {
  const lost = new Map<string, LostCreate>();
  const byProject = Map.groupBy(prepared, ([, work]) => work.project);
  const inTurn = async (list: [string, Work][]): Promise<void> => {
    for (const [key, work] of list) lost.set(key, await loseReply(site, work));
  };
  await Promise.all(byProject.values().map(inTurn));
  for (const [key, { owner }] of lost) if (key.startsWith("deleted")) await owner.delete();
  return lost;
}
