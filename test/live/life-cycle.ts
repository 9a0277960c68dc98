/** One server and one load balancer from creation to deletion, asking on the way what the simulator has to guess. */
import { randomBytes } from "node:crypto";
import type { Action, LoadBalancer, Network, Resource, Server, ServerType } from "../../hetzner/wire.ts";
import { RUN_LABEL, type Session } from "./session.ts";

export interface Settings {
  location: string;
  image: string;
}

interface Shared {
  network: number;
  firewall: number;
  group: number;
  key: number;
}

const TYPES_TO_TRY = 3;

export async function runLifeCycle(session: Session, settings: Settings, say: (step: string) => void): Promise<void> {
  say("Reading the catalogue");
  const { types, zone } = await readCatalogue(session, settings);
  say("Creating a network, a firewall, a placement group and an SSH key");
  const shared = await createShared(session, zone);
  say("Creating a server");
  const server = await createServer(session, settings, types, shared);
  say("Creating a load balancer");
  const balancer = await createBalancer(session, settings, shared, server);
  say("Deleting them");
  await takeDown(session, shared, server, balancer);
}

async function readCatalogue(
  session: Session,
  { location, image }: Settings,
): Promise<{ types: string[]; zone: string }> {
  const first = await session.probe("List locations", "GET /locations");
  const { locations } = await session.finish<{ locations: { name: string; network_zone: string }[] }>(
    "List locations",
    first,
  );
  session.note(
    "Rate limit headers",
    ["limit", "remaining", "reset"].filter((name) => first.headers[`ratelimit-${name}`]),
  );
  const zone = locations.find(({ name }) => name === location)?.network_zone;
  if (!zone) throw new Error(`There is no location ${location}. Pass another with --location.`);
  await session.must("Read prices", "GET /pricing");
  await session.must("List load balancer types", "GET /load_balancer_types");
  await session.must("List images by name", `GET /images?name=${encodeURIComponent(image)}`);
  await session.probe("List datacenters", "GET /datacenters");
  const large = await session.probe("Ask for 100 items a page", "GET /server_types?per_page=100");
  session.note(
    "Page size after asking for 100",
    (large.body.meta as { pagination?: { per_page: number } } | undefined)?.pagination?.per_page,
  );

  const { server_types: all } = await session.must<{ server_types: ServerType[] }>(
    "List server types",
    "GET /server_types?per_page=50",
  );
  const price = (type: ServerType): number =>
    Number(type.prices.find((each) => each.location === location)?.price_hourly.net ?? Infinity);
  const offered = all.filter((type) =>
    type.locations.some((each) => each.name === location && each.available && !each.deprecation),
  );
  // The bound keeps a shortage of small types from making the run expensive.
  const cheap = offered.filter((type) => type.cores <= 2).toSorted((a, b) => price(a) - price(b));
  return { zone, types: cheap.slice(0, TYPES_TO_TRY).map(({ name }) => name) };
}

/** Well-formed, and of no use to anyone. With a key, Hetzner mails no root password. */
export function unusedPublicKey(): string {
  const head = Buffer.from("\0\0\0\u000bssh-ed25519\0\0\0\u0020");
  return `ssh-ed25519 ${Buffer.concat([head, randomBytes(32)]).toString("base64")}`;
}

async function createShared(session: Session, zone: string): Promise<Shared> {
  const create = async (kind: string, body: object): Promise<number> => {
    const request = { ...session.own(kind.replaceAll("_", "-")), ...body };
    const reply = await session.must<Record<string, Resource>>(`Create ${kind}`, `POST /${kind}s`, request);
    return reply[kind]?.id ?? 0;
  };
  const subnets = [{ type: "cloud", network_zone: zone, ip_range: "10.250.0.0/24" }];
  const network = await create("network", { ip_range: "10.250.0.0/16", subnets });
  await session.probe("Create a network under a taken name", "POST /networks", {
    ...session.own("network"),
    ip_range: "10.250.0.0/16",
  });
  return {
    network,
    firewall: await create("firewall", { rules: [] }),
    group: await create("placement_group", { type: "spread" }),
    key: await create("ssh_key", { public_key: unusedPublicKey() }),
  };
}

async function createServer(
  session: Session,
  { location, image }: Settings,
  types: string[],
  shared: Shared,
): Promise<Server> {
  const what = "Create server";
  const attachments = {
    networks: [shared.network],
    firewalls: [{ firewall: shared.firewall }],
    placement_group: shared.group,
    ssh_keys: [shared.key],
  };
  for (const type of types) {
    const answer = await session.probe(what, "POST /servers", {
      ...session.own("server"),
      ...attachments,
      server_type: type,
      location,
      image,
    });
    if (answer.code === "resource_unavailable") continue;
    const reply = await session.finish<{ server: Server; next_actions: Action[] }>(what, answer);
    session.note("Status of a new server", reply.server.status);
    session.note("Actions that follow a create", reply.next_actions.map(({ command }) => command).toSorted());
    const { server } = await session.must<{ server: Server }>("Read server", `GET /servers/${reply.server.id}`);
    session.note("Status once the actions have ended", server.status);
    session.note("First private address", server.private_net[0]?.ip);
    await probeSelectors(session);
    return server;
  }
  throw new Error(`No small server type is in stock in ${location}. Pass another --location.`);
}

async function probeSelectors(session: Session): Promise<void> {
  const selectors = {
    "a label": `${RUN_LABEL}=${session.runID}`,
    "a set": `${RUN_LABEL} in (${session.runID},other)`,
    "!= on a missing key": `${RUN_LABEL}=${session.runID},absent!=value`,
  };
  for (const [name, selector] of Object.entries(selectors)) {
    const query = `label_selector=${encodeURIComponent(selector)}&per_page=1`;
    const { meta } = await session.must<{ meta: { pagination: { total_entries: number | null } } }>(
      `List servers by ${name}`,
      `GET /servers?${query}`,
    );
    session.note(`Servers counted by ${name}`, meta.pagination.total_entries);
  }
}

async function createBalancer(
  session: Session,
  { location }: Settings,
  { network }: Shared,
  server: Server,
): Promise<number> {
  const health_check = { protocol: "tcp", port: 6443, interval: 15, timeout: 10, retries: 3 };
  const services = [{ protocol: "tcp", listen_port: 443, destination_port: 6443, proxyprotocol: false, health_check }];
  const request = { ...session.own("balancer"), load_balancer_type: "lb11", location, network, services };
  const { load_balancer: made } = await session.must<{ load_balancer: LoadBalancer }>(
    "Create load balancer",
    "POST /load_balancers",
    request,
  );
  session.note("A new load balancer has its address at once", made.public_net.ipv4.ip !== null);
  const path = `/load_balancers/${made.id}`;
  const target = { type: "server", server: { id: server.id }, use_private_ip: true };
  await session.must("Add a target", `POST ${path}/actions/add_target`, target);
  await session.probe("Add the same target again", `POST ${path}/actions/add_target`, target);
  await session.probe("Add a service on a used port", `POST ${path}/actions/add_service`, services[0]);
  const { load_balancer: read } = await session.must<{ load_balancer: LoadBalancer }>(
    "Read load balancer",
    `GET ${path}`,
  );
  session.note("Targets and services of an lb11", [
    read.load_balancer_type.max_targets,
    read.load_balancer_type.max_services,
  ]);
  const { network: members } = await session.must<{ network: Network }>("Read network", `GET /networks/${network}`);
  session.note("Servers and load balancers in the network", [members.servers.length, members.load_balancers?.length]);
  return made.id;
}

async function takeDown(session: Session, shared: Shared, server: Server, balancer: number): Promise<void> {
  await session.probe("Delete a firewall that is applied", `DELETE /firewalls/${shared.firewall}`);
  await session.must("Power off", `POST /servers/${server.id}/actions/poweroff`);
  await session.must("Delete server", `DELETE /servers/${server.id}`);
  await session.probe("Read a deleted server", `GET /servers/${server.id}`);
  await session.probe("Read the address of a deleted server", `GET /primary_ips/${server.public_net.ipv4?.id}`);
  await session.probe("Remove a deleted server as a target", `POST /load_balancers/${balancer}/actions/remove_target`, {
    type: "server",
    server: { id: server.id },
  });
  await session.must("Delete load balancer", `DELETE /load_balancers/${balancer}`);
  await session.probe("Delete a released firewall", `DELETE /firewalls/${shared.firewall}`);
  await session.probe("Delete placement group", `DELETE /placement_groups/${shared.group}`);
  await session.probe("Delete network", `DELETE /networks/${shared.network}`);
  await session.probe("Delete SSH key", `DELETE /ssh_keys/${shared.key}`);
}
