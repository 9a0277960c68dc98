import type { Rate } from "../hetzner/prices.ts";

/** A month, in whole cents. Undefined when Hetzner names no price. */
export function monthlyCents(rate: Rate | undefined): number | undefined {
  return rate && Math.round(rate.monthly * 100);
}

/** A decimal string, so that no script has to round. */
export function amount(cents: number): string {
  return (cents / 100).toFixed(2);
}

export function totalOf(items: readonly { monthlyCost?: string | undefined }[]): string {
  return amount(items.reduce((sum, { monthlyCost = "0" }) => sum + Math.round(Number(monthlyCost) * 100), 0));
}
