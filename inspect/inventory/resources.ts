import { type Details, OWNED_KINDS } from "../../controllers/shared/resources/index.ts";
import { FREE } from "../../hetzner/prices.ts";
import { UnreadableError } from "../../hetzner/replies.ts";
import type { Labels, Pricing, Resource } from "../../hetzner/wire.ts";
import type { ReadOnlyCloud } from "../connect.ts";
import { amount, monthlyCents } from "../prices.ts";

/** A resource of any kind, as the inventory shows it. */
export interface Listed extends Details {
  /** Hetzner's word, such as load_balancer. */
  kind: string;
  id: number;
  name: string;
  protected: boolean;
  /** Net. Absent when Hetzner names no price. */
  monthlyCost: string | undefined;
  labels: Labels;
}

export async function listResources(
  { client, caller }: ReadOnlyCloud,
  pricing: Pricing,
  { progress, warn }: { progress: (text: string) => void; warn: (text: string) => void },
): Promise<Listed[]> {
  const listed: Listed[] = [];
  for (const owned of OWNED_KINDS) {
    const { kind } = owned;
    progress(`Listing ${kind.replace("_", " ")}s`);
    const { items, unreadable } = await client.listReadable<Resource>(`/${kind}s`, { sort: "id:asc" }, caller);
    for (const item of unreadable) warn(new UnreadableError(item).message);
    for (const item of items) {
      const { id, name, labels, protection } = item;
      const cents = monthlyCents(owned.rate ? owned.rate(item, pricing) : FREE);
      const monthlyCost = cents === undefined ? undefined : amount(cents);
      listed.push({
        kind,
        id,
        name,
        ...owned.details?.(item),
        protected: protection?.delete === true,
        monthlyCost,
        labels,
      });
    }
  }
  return listed;
}
