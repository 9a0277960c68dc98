import { stringify } from "yaml";
import { datacenters } from "./catalogue-data.ts";
import { contains, parseIP, parseRange } from "./ip-range.ts";
import type { ProjectState, ServerRecord, World } from "./state.ts";

function privateNetworks(project: ProjectState, server: ServerRecord): object[] {
  return server.private_net.map(({ network: id, ip, alias_ips, mac_address }, index) => {
    const network = project.networks.require(id);
    const subnet = network.subnets.find(({ ip_range }) => contains(parseRange(ip_range), parseIP("ip", ip)));
    return {
      ip,
      alias_ips,
      interface_num: index + 1,
      mac_address,
      network_id: id,
      network_name: network.name,
      network: network.ip_range,
      subnet: subnet?.ip_range,
      gateway: subnet?.gateway,
    };
  });
}

/** What the chosen server reads under /hetzner/v1, or undefined for a 404. */
export function readMetadata({ metadataServer }: World, path: string): string | undefined {
  const server = metadataServer?.project.servers.get(metadataServer.id);
  if (!metadataServer || !server) return undefined;
  const values = {
    hostname: server.name,
    "instance-id": server.id,
    "public-ipv4": server.public_net.ipv4?.ip ?? "",
    "availability-zone": datacenters[server.location.name],
    region: server.location.network_zone,
  };
  if (path === "/userdata") return server.guest.userData;
  if (path === "/metadata") return stringify(values);
  if (path === "/metadata/private-networks") return stringify(privateNetworks(metadataServer.project, server));
  const value = Object.entries(values).find(([key]) => path === `/metadata/${key}`)?.[1];
  return value === undefined ? undefined : `${value}\n`;
}
