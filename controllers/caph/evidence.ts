/** Which resources a cluster's objects point to. CAPH's label alone proves nothing: it holds no namespace. */
import type { HetznerMachine } from "../../api/v1beta2/index.ts";
import { serverIDIn } from "../../hetzner/addresses.ts";
import { carries } from "../../hetzner/ownership.ts";
import type { LoadBalancer, Resource, Server } from "../../hetzner/wire.ts";
import { annotation, isManagedElsewhere } from "../shared/objects/index.ts";
import { caphClusterLabels, caphGroupName, hasCaphFinalizer, MACHINE_LABEL } from "./names.ts";
import { ADOPT_ANNOTATION } from "./stage.ts";
import { recordedIDs, type Subject, type Survey } from "./survey.ts";

/** A resource that may belong to the cluster, with the evidence that it does. */
export interface Match {
  readonly kind: keyof Survey;
  readonly resource: Resource;
  /** It has CAPH's labels for this cluster, and for this machine. */
  readonly labelled: boolean;
  /** What points to it, in words. */
  readonly evidence: string | undefined;
  readonly machine?: HetznerMachine;
  /** A placement group's name in the spec. */
  readonly part?: string;
}

const RECORDED = "ID in the status";

export function isProven({ labelled, evidence }: Match): boolean {
  return labelled && evidence !== undefined;
}

export function matchResources(subject: Subject, found: Survey): Match[] {
  const servers = matchServers(subject, found);
  const members = new Set(servers.filter(isProven).map(({ resource }) => resource.id));
  const balancers = matchLoadBalancers(subject, found, members);
  for (const { resource } of balancers.filter(isProven)) members.add(resource.id);
  const shared = [
    ...matchNetworks(subject, found, members),
    ...balancers,
    ...matchPlacementGroups(subject, found, members),
  ];
  const matches = [...(isManagedElsewhere(subject.cluster) ? [] : shared), ...servers];
  const vouched = new Set(annotation(subject.cluster, ADOPT_ANNOTATION)?.split(",").map(Number));
  const anchored = [...shared, ...servers].some(isProven);
  return matches.map((match) => {
    const evidence = vouched.has(match.resource.id) ? "annotation" : anchored ? hint(subject, match) : undefined;
    return match.evidence ? match : { ...match, evidence };
  });
}

/** This weak evidence counts only if another resource proves that CAPH's label means this cluster in this project. */
function hint({ cluster }: Subject, { kind, resource, machine, part }: Match): string | undefined {
  // CAPH sets its finalizer, creates the server, and only then writes the provider ID.
  if (machine) return hasCaphFinalizer(machine) ? "machine's name and finalizer" : undefined;
  const named =
    kind === "loadBalancers"
      ? resource.name === cluster.spec.controlPlaneLoadBalancer?.name
      : cluster.spec.hcloudPlacementGroups?.some(({ name }) => name === part);
  return named ? "name in the spec" : undefined;
}

function matchOf({ cluster }: Subject, kind: keyof Survey, resource: Resource, evidence: string | undefined): Match {
  return { kind, resource, evidence, labelled: carries(resource, caphClusterLabels(cluster)) };
}

function matchServers(subject: Subject, { servers }: Survey): Match[] {
  const byID = new Map<number | undefined, Server>(servers.map((server) => [server.id, server]));
  const byName = Map.groupBy(servers, ({ labels }) => labels[MACHINE_LABEL]);
  return subject.machines.flatMap((machine) => {
    const { providerID } = machine.spec;
    const { name } = machine.metadata;
    const candidates = providerID ? [byID.get(serverIDIn(providerID)) ?? []].flat() : (byName.get(name) ?? []);
    return candidates.map((server) => {
      const match = matchOf(subject, "servers", server, providerID ? "provider ID" : undefined);
      return { ...match, machine, labelled: match.labelled && server.labels[MACHINE_LABEL] === name };
    });
  });
}

function matchLoadBalancers(subject: Subject, { loadBalancers }: Survey, members: ReadonlySet<number>): Match[] {
  const { controlPlaneLoadBalancer: spec, controlPlaneEndpoint: endpoint } = subject.cluster.spec;
  if (!spec?.enabled) return [];
  const recorded = recordedIDs(subject).loadBalancers;
  const evidenceFor = ({
    id,
    public_net: net,
    private_net: attachments,
    targets,
  }: LoadBalancer): string | undefined => {
    if (recorded.includes(id)) return RECORDED;
    if (endpoint?.host && [net.ipv4, net.ipv6, ...attachments].some(({ ip }) => ip === endpoint.host))
      return "endpoint";
    return targets.some(({ server }) => server && members.has(server.id)) ? "its targets" : undefined;
  };
  return preferProven(loadBalancers.map((each) => matchOf(subject, "loadBalancers", each, evidenceFor(each))));
}

function matchNetworks(subject: Subject, { networks }: Survey, members: ReadonlySet<number>): Match[] {
  const spec = subject.cluster.spec.hcloudNetwork;
  if (!spec?.enabled || spec.existing) return [];
  const recorded = recordedIDs(subject).networks;
  return preferProven(
    networks.map((network) => {
      const used = [...network.servers, ...(network.load_balancers ?? [])].some((id) => members.has(id));
      const evidence = recorded.includes(network.id) ? RECORDED : used ? "its members" : undefined;
      return matchOf(subject, "networks", network, evidence);
    }),
  );
}

function matchPlacementGroups(subject: Subject, { placementGroups }: Survey, members: ReadonlySet<number>): Match[] {
  const { cluster } = subject;
  const recorded = recordedIDs(subject).placementGroups;
  const prefix = caphGroupName(cluster, "");
  return placementGroups.flatMap((group) => {
    const part = group.name.startsWith(prefix) ? group.name.slice(prefix.length) : group.name;
    const used = group.servers.some((id) => members.has(id));
    const evidence = recorded.includes(group.id) ? RECORDED : used ? "its members" : undefined;
    const declared = cluster.spec.hcloudPlacementGroups?.some(({ name }) => name === part);
    return evidence || declared ? [{ ...matchOf(subject, "placementGroups", group, evidence), part }] : [];
  });
}

/** For kinds of which a cluster has only one: once something points to one, others with the label are somebody else's. */
function preferProven(matches: Match[]): Match[] {
  const recorded = matches.filter(({ evidence }) => evidence === RECORDED);
  const named = recorded.length > 0 ? recorded : matches.filter(({ evidence }) => evidence);
  return named.length > 0 ? named : matches;
}
