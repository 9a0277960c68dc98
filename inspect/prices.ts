import type { Price } from "../hetzner/wire.ts";
import { isRecord } from "../hetzner/errors.ts";
import type { ReadOnlyCloud } from "./connect.ts";

/** What no server or load balancer type says. */
export interface Pricing {
  currency: string;
  primary_ips: { type: string; prices: Price[] }[];
  volume: { price_per_gb_month: { net: string } };
}

export async function readPricing({ client, caller }: ReadOnlyCloud): Promise<Pricing> {
  const { pricing } = await client.get("/pricing", {}, caller);
  if (!isRecord(pricing) || !Array.isArray(pricing.primary_ips) || !isRecord(pricing.volume))
    throw new Error("Hetzner answered without its prices.");
  return pricing as unknown as Pricing;
}

/** Net, in whole cents. Undefined when Hetzner names no price there. */
export function monthlyCents(prices: readonly Price[], location: string | undefined): number | undefined {
  const net = prices.find((price) => price.location === location)?.price_monthly.net;
  return net === undefined ? undefined : Math.round(Number(net) * 100);
}

export function addressCents(
  pricing: Pricing,
  family: "ipv4" | "ipv6",
  location: string | undefined,
): number | undefined {
  const entry = pricing.primary_ips.find(({ type }) => type === family);
  return !entry && family === "ipv6" ? 0 : monthlyCents(entry?.prices ?? [], location);
}

export function volumeCents(pricing: Pricing, sizeGB: number): number {
  return Math.round(Number(pricing.volume.price_per_gb_month.net) * sizeGB * 100);
}

/** A decimal string, so that no script has to round. */
export function amount(cents: number): string {
  return (cents / 100).toFixed(2);
}

export function totalOf(items: readonly { monthlyCost?: string | undefined }[]): string {
  return amount(items.reduce((sum, { monthlyCost = "0" }) => sum + Math.round(Number(monthlyCost) * 100), 0));
}
