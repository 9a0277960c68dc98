import * as data from "./catalogue-data.ts";
import { ApiError, invalid } from "./errors.ts";
import type { Clock } from "./options.ts";
import { timestamp } from "./scheduler.ts";
import type { Catalogue, ImageOptions, ServerTypeOptions } from "./types.ts";
import type * as wire from "./wire.ts";

export const vatPercent = 19;
export const includedTraffic = 20 * 2 ** 40;
const flavors = ["ubuntu", "centos", "debian", "fedora", "rocky", "alma", "opensuse"];

export function amount(net: number): wire.Amount {
  return { net: net.toFixed(4), gross: (net * (1 + vatPercent / 100)).toFixed(4) };
}

function price(location: string, europeanMonthly: number): wire.Price {
  const monthly = Number((europeanMonthly * (data.surcharges[location] ?? 1)).toFixed(2));
  return {
    location,
    price_hourly: amount(monthly / 624),
    price_monthly: amount(monthly),
    included_traffic: includedTraffic,
    price_per_tb_traffic: amount(1),
  };
}

export function matches(item: { id: number; name: string | null }, idOrName: string | number): boolean {
  return item.name === idOrName || String(item.id) === String(idOrName);
}

/** Resolves a request field that holds an ID or a name. */
export function lookUp<T extends { id: number; name: string }>(
  items: Iterable<T>,
  field: string,
  idOrName: string | number,
): T {
  for (const item of items) if (matches(item, idOrName)) return item;
  throw invalid(field, `unknown ${field.replaceAll("_", " ")} '${idOrName}'`);
}

export function newImage(id: number, name: string | null, created: string, options: ImageOptions): wire.Image {
  const [flavor = "", version = null] = name?.split("-") ?? [];
  return {
    id,
    type: name === null ? "snapshot" : "system",
    status: options.status ?? "available",
    name,
    description: options.description ?? name ?? `snapshot ${id}`,
    image_size: name === null ? 1.5 : null,
    disk_size: options.diskSize ?? 5,
    created,
    created_from: null,
    bound_to: null,
    os_flavor: flavors.includes(flavor) ? flavor : "unknown",
    os_version: version,
    rapid_deploy: name !== null,
    protection: { delete: false },
    deprecation: null,
    deleted: null,
    labels: { ...options.labels },
    architecture: options.architecture ?? "x86",
  };
}

interface Shortage {
  type: string;
  location: string | undefined;
  error: ApiError;
}

export class CatalogueState implements Catalogue {
  readonly locations = structuredClone(data.locations);
  readonly loadBalancerTypes: wire.LoadBalancerType[];
  serverTypes: wire.ServerType[] = [];
  images: wire.Image[] = [];
  readonly #clock: Clock;
  readonly #shortages = new Set<Shortage>();
  #nextID = 101;

  constructor(clock: Clock) {
    this.#clock = clock;
    for (const type of data.serverTypes) this.addServerType(type);
    for (const name of data.systemImages) this.addImage(name);
    this.loadBalancerTypes = data.loadBalancerTypes.map((type, index) => ({
      id: index + 1,
      name: type.name,
      description: type.name.toUpperCase(),
      max_connections: type.connections,
      max_services: type.services,
      max_targets: type.targets,
      max_assigned_certificates: type.certificates,
      deprecation: null,
      prices: this.locations.map(({ name }) => price(name, type.monthlyPrice)),
    }));
  }

  addServerType(options: ServerTypeOptions): wire.ServerType {
    const places = options.locations?.map((name) => lookUp(this.locations, "location", name)) ?? this.locations;
    const type: wire.ServerType = {
      id: this.#nextID++,
      name: options.name,
      description: options.name.toUpperCase(),
      cores: options.cores ?? 2,
      memory: options.memory ?? 4,
      disk: options.disk ?? 40,
      storage_type: "local",
      cpu_type: options.dedicated ? "dedicated" : "shared",
      category: options.dedicated
        ? "general_purpose"
        : options.name.startsWith("cpx")
          ? "regular_purpose"
          : "cost_optimized",
      architecture: options.architecture ?? "x86",
      prices: places.map(({ name }) => price(name, options.monthlyPrice ?? 5)),
      deprecation: null,
      locations: places.map(({ id, name }) => ({ id, name, available: true, recommended: false, deprecation: null })),
    };
    this.serverTypes.push(type);
    return type;
  }

  sellOut(type: string, location?: string, refusal: { code?: string; message?: string } = {}): () => void {
    this.#offers(type, location);
    const error = new ApiError(refusal.code ?? "resource_unavailable", refusal.message ?? "error during placement");
    const shortage = { type, location, error };
    this.#shortages.add(shortage);
    return () => void this.#shortages.delete(shortage);
  }

  setAvailable(type: string, available: boolean, location?: string): void {
    for (const offer of this.#offers(type, location)) offer.available = available;
  }

  deprecateServerType(type: string, unavailableAfterMs: number, location?: string): void {
    for (const offer of this.#offers(type, location)) offer.deprecation = this.#deprecation(unavailableAfterMs);
  }

  /** Its price entries stay, as they prove nothing about support. */
  retireServerType(type: string, location?: string): void {
    const retired = this.#offers(type, location);
    for (const each of this.serverTypes) each.locations = each.locations.filter((offer) => !retired.includes(offer));
    this.serverTypes = this.serverTypes.filter((each) => each.locations.length > 0);
  }

  addImage(name: string, options: ImageOptions = {}): wire.Image[] {
    const architectures: wire.Architecture[] = options.architecture ? [options.architecture] : ["x86", "arm"];
    const created = timestamp(this.#clock.now());
    const images = architectures.map((architecture) =>
      newImage(this.#nextID++, name, created, { ...options, architecture }),
    );
    this.images.push(...images);
    return images;
  }

  deprecateImage(name: string, unavailableAfterMs: number): void {
    for (const image of this.#imagesNamed(name)) image.deprecation = this.#deprecation(unavailableAfterMs);
  }

  retireImage(name: string): void {
    const retired = this.#imagesNamed(name);
    this.images = this.images.filter((image) => !retired.includes(image));
  }

  hasEnded(deprecation: wire.Deprecation | null): boolean {
    return deprecation !== null && Date.parse(deprecation.unavailable_after) <= this.#clock.now();
  }

  requireOffered(type: wire.ServerType, location: wire.Location): void {
    const offer = type.locations.find(({ id }) => id === location.id);
    if (!offer || this.hasEnded(offer.deprecation)) throw invalid("location", "unsupported location for server type");
  }

  requireInStock(type: wire.ServerType, location: wire.Location): void {
    for (const shortage of this.#shortages) {
      const here = shortage.location === undefined || shortage.location === location.name;
      if (here && ["*", type.name].includes(shortage.type)) throw shortage.error;
    }
  }

  #offers(type: string, location: string | undefined): wire.ServerType["locations"] {
    const offers = this.serverTypes
      .filter(({ name }) => type === "*" || name === type)
      .flatMap((each) => each.locations)
      .filter(({ name }) => location === undefined || name === location);
    if (offers.length === 0)
      throw new Error(`The catalogue has no server type "${type}" in ${location ?? "any location"}.`);
    return offers;
  }

  #imagesNamed(name: string): wire.Image[] {
    const images = this.images.filter((image) => image.name === name);
    if (images.length === 0) throw new Error(`The catalogue has no image "${name}".`);
    return images;
  }

  #deprecation(unavailableAfterMs: number): wire.Deprecation {
    return { announced: timestamp(this.#clock.now()), unavailable_after: timestamp(unavailableAfterMs) };
  }
}
