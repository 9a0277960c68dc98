import { isDeepStrictEqual } from "node:util";
import { BLOCK_MOVE_ANNOTATION } from "../../api/names.ts";
import { LABEL } from "../../hetzner/ownership.ts";
import type { LoggedRequest, wire } from "../../simulator/index.ts";
import { JOIN_SECRET } from "../support/scenario/cluster.ts";
import { type Life, type Member, readyReason } from "./fleet.ts";
import { type Labelled, resourcesIn } from "./foreign.ts";
import type { World } from "./steps.ts";

/** What must hold whatever happens. Make it once the foreign resources are there, and nothing else. */
export class Invariants {
  readonly #world: World;
  readonly #fail: (problem: string) => void;
  readonly #foreign: Map<number, Labelled>;
  readonly #foreignLeftovers: string[];
  readonly #booted = new Set<number>();

  constructor(world: World, fail: (problem: string) => void) {
    const { project, simulator, otherProject } = world;
    this.#world = world;
    this.#fail = fail;
    this.#foreign = new Map(resourcesIn(project).map((resource) => [resource.id, resource]));
    this.#foreignLeftovers = project.leftovers();
    const always = { times: Infinity, when: ({ method }: LoggedRequest) => method !== "GET" };
    project.faults.before("*", (request) => this.#beforeWrite(request), always);
    otherProject.faults.before("*", ({ method, path }) => fail(`${method} ${path} went to the wrong project`), always);
    project.onGuest(({ type, id }) => type === "booted" && this.#booted.add(id));
    simulator.onExchange(({ request }) => request.written.length > 0 && this.#afterWrite(request));
  }

  /** An object's finalizer has gone, so nothing of it may be left. */
  released(what: Life | Member): void {
    const isCluster = "design" in what;
    const left = isCluster ? this.#resourcesOf(what) : this.#serversOf(what);
    const owner = isCluster ? `Cluster ${what.design.cluster}` : `Machine ${what.name}`;
    if (left.length > 0) this.#fail(`${owner} has gone and left ${namesOf(left)} behind`);
  }

  /** What keeps the clusters from being as the users want them. Empty once all has converged. */
  differences(): string[] {
    const lives = this.#world.fleet.lives.filter(({ state }) => state !== "gone");
    const waits = lives.flatMap((life) => [
      ...unsettled(`Cluster ${life.design.cluster}`, life),
      ...life.members.flatMap((member) => unsettled(`Machine ${member.name}`, member)),
    ]);
    return waits.length > 0 ? waits : lives.flatMap((life) => this.#differencesOf(life));
  }

  /** Once the clusters are deleted, the project is as it was at the start. */
  checkLeftovers(): void {
    const { project } = this.#world;
    const leaked = project.leftovers().filter((line) => !this.#foreignLeftovers.includes(line));
    if (leaked.length > 0) this.#fail(`Leaked: ${leaked.join(", ")}`);
    const now = new Map(resourcesIn(project).map((resource) => [resource.id, resource]));
    const changed = [...this.#foreign.values()].filter((each) => !isDeepStrictEqual(each, now.get(each.id)));
    if (changed.length > 0) this.#fail(`Foreign resources have changed: ${namesOf(changed)}`);
  }

  checkSecrets(where: string, text: string): void {
    const secrets = [...this.#world.tokens.map((token) => token.slice(0, 16)), JOIN_SECRET];
    if (secrets.some((secret) => text.includes(secret))) this.#fail(`A token or bootstrap data is in ${where}`);
  }

  #beforeWrite({ method, path, route, body }: LoggedRequest): void {
    const { project, fleet } = this.#world;
    const id = Number(path.split("/")[2]);
    if (this.#foreign.has(id))
      return this.#fail(`${method} ${path} aims at the foreign ${this.#foreign.get(id)?.name}`);
    const labels = route === "/servers" ? (body?.labels as wire.Labels) : project.server(id)?.labels;
    const member = fleet.members.find(({ name }) => name === labels?.[LABEL.owner]);
    if (route === "/servers" && member?.object?.spec.providerID)
      this.#fail(`A second server was ordered for ${member.name}, which had ${member.object.spec.providerID}`);
    // A server that never booted holds nothing, and is rightly replaced.
    const harms = (method === "DELETE" || /shutdown|poweroff/.test(route)) && this.#booted.has(id);
    if (harms && (member?.state === "wanted" || member?.state === "unwanted"))
      this.#fail(`${method} ${path} hits the server of the live Machine ${member.name}`);
  }

  #afterWrite({ method, path, route, written }: LoggedRequest): void {
    const touched = written.flatMap((id) => this.#foreign.get(id) ?? []);
    if (touched.length > 0) this.#fail(`${method} ${path} wrote to the foreign ${namesOf(touched)}`);
    if (route !== "/servers") return;
    const servers = this.#servers();
    for (const [owner, owned] of Map.groupBy(servers, ({ labels }) => labels[LABEL.owner]))
      if (owned.length > 1) this.#fail(`Machine ${owner} has two servers: ${namesOf(owned)}`);
  }

  #differencesOf(life: Life): string[] {
    const { network, firewalls, spread, cluster } = life.design;
    const members = life.members.filter(({ state }) => state === "wanted");
    const found: string[] = [];
    const compare = (what: string, actual: unknown, wanted: unknown): void => {
      if (!isDeepStrictEqual(actual, wanted))
        found.push(`${what}: ${JSON.stringify(actual)}, not ${JSON.stringify(wanted)}`);
    };
    for (const member of members) {
      const shapes = this.#serversOf(member).map(({ id, status, private_net, public_net, placement_group }) => [
        `hcloud://${id}`,
        status,
        private_net.length,
        public_net.firewalls.length,
        placement_group !== null,
      ]);
      const wanted = [member.object?.spec.providerID, "running", Number(network), Number(firewalls), spread];
      compare(`Server, status, networks, firewalls and spreading of ${member.name}`, shapes, [wanted]);
    }
    const count = members.length + 1 + Number(network) + 2 * Number(firewalls) + Number(spread);
    compare(`Resources of ${cluster}`, this.#resourcesOf(life).length, count);
    const balancer = this.#world.project.loadBalancers.find(
      ({ public_net: net }) => net.ipv4.ip === life.object?.spec.controlPlaneEndpoint?.host,
    );
    const targets = balancer?.targets.map(({ server }) => `hcloud://${server?.id}`).toSorted();
    const controlPlanes = members.flatMap((member) => (member.controlPlane && member.object?.spec.providerID) || []);
    compare(`Targets at the endpoint of ${cluster}`, targets, controlPlanes.toSorted());
    return found;
  }

  #servers(): wire.Server[] {
    return this.#world.project.servers.filter(({ id }) => !this.#foreign.has(id));
  }

  #serversOf({ name }: Member): wire.Server[] {
    return this.#servers().filter(({ labels }) => labels[LABEL.owner] === name);
  }

  #resourcesOf({ design }: Life): Labelled[] {
    const ours = resourcesIn(this.#world.project).filter(({ id }) => !this.#foreign.has(id));
    return ours.filter(({ labels }) => labels[LABEL.cluster] === design.cluster);
  }
}

function unsettled(name: string, { state, object }: Life | Member): string[] {
  if (state === "gone") return [];
  const conditions = object?.status?.conditions ?? [];
  if (state === "wanted" && readyReason(object) === "Ready")
    return object?.metadata.annotations?.[BLOCK_MOVE_ANNOTATION] ? [`${name} still blocks a move`] : [];
  const said = conditions.filter(({ message }) => message).map(({ reason, message }) => `${reason}: ${message}`);
  return [`${name} is ${state}. ${[...new Set(said)].join(" ")}`];
}

function namesOf(resources: readonly Labelled[]): string {
  return resources.map(({ name, id }) => `${name} (${id})`).join(", ");
}
