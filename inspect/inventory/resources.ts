import type { Labels, LoadBalancer, PrimaryIP, Resource, Server, Volume } from "../../hetzner/wire.ts";
import type { ReadOnlyCloud } from "../connect.ts";
import { addressCents, amount, monthlyCents, type Pricing, volumeCents } from "../prices.ts";

/** A resource of any kind, as the inventory shows it. */
export interface Listed {
  /** Hetzner's word, such as load_balancer. */
  kind: string;
  id: number;
  name: string;
  type?: string | undefined;
  location?: string | undefined;
  state?: string | undefined;
  protected: boolean;
  /** Net. Absent when Hetzner names no price. */
  monthlyCost: string | undefined;
  labels: Labels;
  /** The server that it is attached to, and whether it is deleted with it. */
  host?: { serverID: number; sharesFate: boolean } | undefined;
}

type Details = Partial<Listed> & { cents: number | undefined };

const free = (): Details => ({ cents: 0 });

export async function listResources(
  { client, caller }: ReadOnlyCloud,
  pricing: Pricing,
  progress: (text: string) => void,
): Promise<Listed[]> {
  const list = async <T extends Resource>(kind: string, describe: (item: T) => Details): Promise<Listed[]> => {
    progress(`Listing ${kind.replace("_", " ")}s`);
    return (await client.list<T>(`/${kind}s`, { sort: "id:asc" }, caller)).map((item) => {
      const { cents, ...details } = describe(item);
      const { id, name, labels, protection } = item;
      return {
        kind,
        id,
        name,
        ...details,
        protected: protection?.delete === true,
        monthlyCost: cents === undefined ? undefined : amount(cents),
        labels,
      };
    });
  };
  const attachment = (serverID: number | null, sharesFate: boolean): Partial<Listed> =>
    serverID ? { state: "attached", host: { serverID, sharesFate } } : { state: "unattached" };
  return [
    ...(await list<Server>("server", ({ server_type: type, location, status }) => ({
      type: type.name,
      location: location.name,
      state: status,
      cents: monthlyCents(type.prices, location.name),
    }))),
    ...(await list<LoadBalancer>("load_balancer", ({ load_balancer_type: type, location }) => ({
      type: type.name,
      location: location.name,
      cents: monthlyCents(type.prices, location.name),
    }))),
    ...(await list<PrimaryIP>("primary_ip", ({ ip, type, location, assignee_id, auto_delete }) => ({
      name: ip,
      type,
      location: location.name,
      ...attachment(assignee_id, auto_delete),
      cents: addressCents(pricing, type, location.name),
    }))),
    ...(await list<Volume>("volume", ({ size, location, server }) => ({
      type: `${size} GB`,
      location: location.name,
      ...attachment(server, false),
      cents: volumeCents(pricing, size),
    }))),
    ...(await list("network", free)),
    ...(await list("firewall", free)),
    ...(await list("placement_group", free)),
    ...(await list("certificate", free)),
  ];
}
