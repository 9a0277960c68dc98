import type { HetznerMachineStatus, MachineAddress } from "../../api/v1beta2/index.ts";
import { ipv6Host } from "../../hetzner/addresses.ts";
import { hourlyPriceIn } from "../../hetzner/prices.ts";
import type { Deprecation, Server, ServerType } from "../../hetzner/wire.ts";

export function addressesOf({ public_net: { ipv4, ipv6 }, private_net: networks }: Server): MachineAddress[] {
  const external = [ipv4?.ip, ipv6 && ipv6Host(ipv6.ip)].flatMap((address): MachineAddress[] =>
    address ? [{ type: "ExternalIP", address }] : [],
  );
  return [...external, ...networks.map(({ ip }): MachineAddress => ({ type: "InternalIP", address: ip }))];
}

export function statusOf(server: Server, earlier: HetznerMachineStatus, provisioned: boolean): HetznerMachineStatus {
  const { server_type: type, location } = server;
  const booting = server.status === "initializing" || (server.status === "off" && !provisioned);
  return {
    serverID: server.id,
    serverType: type.name,
    architecture: type.architecture,
    imageID: server.image?.id ?? earlier.imageID,
    hourlyPrice: hourlyPriceIn(type.prices, location.name)?.replace(/(\.\d{4,}?)0+$/, "$1"),
    region: location.name,
    failureDomain: location.name,
    // The steps of a boot are not worth a write each.
    instanceState: booting ? "starting" : server.status,
    addresses: server.status === "running" || earlier.addresses ? addressesOf(server) : undefined,
  };
}

/** What Hetzner is retiring of a server, with the dates. Empty when nothing. */
export function deprecationsOf(server: Server, types: readonly ServerType[]): string {
  const { server_type: type, location, image } = server;
  const offer = types.find(({ name }) => name === type.name)?.locations.find(({ name }) => name === location.name);
  const until = (deprecation: Deprecation): string =>
    `is deprecated, and cannot be ordered after ${deprecation.unavailable_after.slice(0, 10)}.`;
  const notes = [
    !offer && `Server type ${type.name} is no longer offered in ${location.name}.`,
    offer?.deprecation && `Server type ${type.name} in ${location.name} ${until(offer.deprecation)}`,
    image?.deprecation && `Image ${image.name ?? image.id} ${until(image.deprecation)}`,
  ];
  return notes.filter(Boolean).join(" ");
}
