import { bodyParser, LabelMap, Text } from "../body.ts";
import { amount, type CatalogueState, vatPercent } from "../catalogue.ts";
import { ApiError } from "../errors.ts";
import { checkLabels } from "../labels.ts";
import { filter, sort } from "../paging.ts";
import type { Call, Reply, Routes } from "../state.ts";
import type { Image, LoadBalancerType, ServerType } from "../wire.ts";
import { listReply, requireUnprotected, selectByLabels } from "./resource.ts";

function withID<T extends { id: number }>(items: T[], kind: string, id: number): T {
  const item = items.find((each) => each.id === id);
  if (!item) throw new ApiError("not_found", `${kind} with ID '${id}' not found`);
  return item;
}

function readOnly(kind: string, of: (catalogue: CatalogueState) => { id: number; name: string }[]): Routes {
  return {
    [`GET /${kind}s`]: (call) => {
      const items = filter(of(call.world.catalogue), call.query, { name: "any" });
      return listReply(call, `${kind}s`, sort(items, call.query, ["id", "name"], false));
    },
    [`GET /${kind}s/{id}`]: ({ world, id }) => ({
      status: 200,
      body: { [kind]: withID(of(world.catalogue), kind, id) },
    }),
  };
}

function listImages(call: Call): Reply {
  const { project, query } = call;
  const images = filter(project.images(), query, {
    name: "any",
    bound_to: "any",
    type: ["system", "app", "snapshot", "backup"],
    status: ["available", "creating", "unavailable"],
    architecture: ["x86", "arm"],
  }).filter(({ deprecation }) => deprecation === null || query.get("include_deprecated") === "true");
  return listReply(call, "images", sort(selectByLabels(call, images), query, ["id", "name", "created"], false));
}

function ownImage({ project, id }: Call): Image {
  const image = withID(project.images(), "image", id);
  if (!project.snapshots.has(id)) throw new ApiError("forbidden", "only snapshots can be changed");
  return image;
}

function pricing({ world: { catalogue } }: Call): Reply {
  const ofType = ({ id, name, prices }: ServerType | LoadBalancerType): object => ({ id, name, prices });
  const ofIP = (type: string, monthly: number): object => ({
    type,
    prices: catalogue.locations.map(({ name }) => ({
      location: name,
      price_hourly: amount(monthly / 624),
      price_monthly: amount(monthly),
    })),
  });
  const prices = {
    currency: "EUR",
    vat_rate: vatPercent.toFixed(2),
    primary_ips: [ofIP("ipv4", 0.5), ofIP("ipv6", 0)],
    floating_ips: [ofIP("ipv4", 3), ofIP("ipv6", 1)],
    floating_ip: { price_monthly: amount(3) },
    image: { price_per_gb_month: amount(0.0143) },
    volume: { price_per_gb_month: amount(0.0572) },
    server_backup: { percentage: "20.00" },
    server_types: catalogue.serverTypes.map(ofType),
    load_balancer_types: catalogue.loadBalancerTypes.map(ofType),
  };
  return { status: 200, body: { pricing: prices } };
}

function removed(): never {
  throw new ApiError("deprecated_api_endpoint", "API functionality was removed", {
    details: { announcement: "https://docs.hetzner.cloud/changelog" },
  });
}

const parseImageUpdate = bodyParser({ description: Text, labels: LabelMap });

export const catalogueRoutes: Routes = {
  ...readOnly("server_type", (catalogue) => catalogue.serverTypes),
  ...readOnly("load_balancer_type", (catalogue) => catalogue.loadBalancerTypes),
  ...readOnly("location", (catalogue) => catalogue.locations),
  "GET /datacenters": removed,
  "GET /datacenters/{id}": removed,
  "GET /pricing": pricing,
  "GET /images": listImages,
  "GET /images/{id}": ({ project, id }) => ({ status: 200, body: { image: withID(project.images(), "image", id) } }),
  "PUT /images/{id}": (call) => {
    const image = ownImage(call);
    const { description = image.description, labels = image.labels } = parseImageUpdate(call.body);
    return { status: 200, body: { image: Object.assign(image, { description, labels: checkLabels(labels) }) } };
  },
  "DELETE /images/{id}": (call) => {
    const image = ownImage(call);
    requireUnprotected(image);
    call.project.snapshots.delete(image.id);
    for (const server of call.project.servers.values()) if (server.image === image) server.image = null;
    return { status: 204 };
  },
};
