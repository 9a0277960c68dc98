import { BLOCK_MOVE_ANNOTATION } from "../../api/names.ts";
import type { CreateRequest } from "../../hetzner/collection.ts";
import { hasCode } from "../../hetzner/errors.ts";
import { carries, digest, roleLabels, serverNames } from "../../hetzner/ownership.ts";
import { isGroupFull } from "../../hetzner/spread.ts";
import type { Order, Refusal } from "../../hetzner/stock.ts";
import type { Server } from "../../hetzner/wire.ts";
import { ready, secrets, stalled, waiting } from "../../runtime/index.ts";
import { inheritedServerLabels } from "../adoption/inherited.ts";
import { BLOCKS_MOVE } from "../shared/loop.ts";
import type { Result, Setback } from "../shared/reasons.ts";
import { annotation, isControlPlane, STATE } from "../shared/state.ts";
import { firstFew } from "../shared/wording.ts";
import { type Candidate, namedTypes } from "./choice.ts";
import { findImage } from "./image.ts";
import type { Origin } from "./origin.ts";
import { reservePlace } from "./placement.ts";
import { freePrimaryIPs, type Plan, planServer } from "./plan.ts";
import type { MachineScope } from "./scope.ts";
import { encodeUserData } from "./user-data.ts";

const MOST_NAMED = 6;
/** Primary IPs that a create in flight is taking. IDs are unique across projects. */
const takenPrimaryIPs = new Set<number>();

/** The part of a create request that like machines have in common. */
interface Shape {
  server_type: string;
  location: string;
  image: number;
  [field: string]: unknown;
}

type Attempt = Result<Server> | { state: "refused"; refusal: Refusal };

/** Creates the best server that Hetzner will give. Only a real refusal moves on to the next choice. */
export async function createServer(scope: MachineScope, origin: Origin): Promise<Result<Server>> {
  const { pass, project, caller } = scope;
  const { spec } = pass.object;
  const planned = await planServer(scope, origin.placement);
  if (planned.state !== "ready") return planned;
  const plan = planned.status;
  const soldOut: { candidate: Candidate; refusal: Refusal }[] = [];
  let unfit: Setback | undefined;
  for (const candidate of plan.candidates) {
    const image = await findImage(project.catalogue, spec, candidate.type, caller);
    const ips = freePrimaryIPs(plan, candidate.location, takenPrimaryIPs);
    if (image.state !== "ready") {
      unfit ??= { ...image, retryAfterMs: scope.missingRetryMs };
      // A missing image is no reason to pay for another type than the one asked for.
      if (candidate.type.name === spec.type?.toLowerCase() || image.reason === "ImageAmbiguous")
        return { ...image, retryAfterMs: scope.missingRetryMs };
    } else if (ips.state !== "ready") unfit ??= ips;
    else {
      const attempt = await holding(Object.values(ips.status), () =>
        order(scope, origin, shapeOf(scope, plan, candidate, image.status.id, ips.status)),
      );
      if (attempt.state === "ready") {
        pass.status.choiceReason = explainChoice(
          scope,
          candidate,
          soldOut.map((each) => each.candidate),
        );
        pass.status.sshKeys = plan.sshKeys.length > 0 ? plan.sshKeys.map(({ name }) => ({ name })) : undefined;
      }
      if (attempt.state !== "refused") return attempt;
      if (attempt.refusal.kind !== "sold-out") return describeRefusal(scope, attempt.refusal);
      soldOut.push({ candidate, refusal: attempt.refusal });
    }
  }
  if (soldOut.length === 0 && unfit) return unfit;
  const retryAfterMs = Math.min(...soldOut.map(({ refusal }) => refusal.untilMs)) - pass.context.clock.now();
  const message = `Sold out: ${listOf(soldOut.map((each) => each.candidate))}. caphz tries again every few minutes. Add spec.fallbackTypes or spec.fallbackLocations for more choices.`;
  return waiting("WaitingForCapacity", message, retryAfterMs);
}

async function holding<T>(primaryIPs: readonly number[], task: () => Promise<T>): Promise<T> {
  for (const id of primaryIPs) takenPrimaryIPs.add(id);
  try {
    return await task();
  } finally {
    for (const id of primaryIPs) takenPrimaryIPs.delete(id);
  }
}

function shapeOf(
  scope: MachineScope,
  plan: Plan,
  candidate: Candidate,
  image: number,
  ips: { ipv4?: number; ipv6?: number },
): Shape {
  const { attachment, publicNet, firewallIDs, sshKeys } = plan;
  return {
    server_type: candidate.type.name,
    location: candidate.location,
    image,
    labels: scope.pass.object.spec.labels,
    ssh_keys: sshKeys.length > 0 ? sshKeys.map(({ id }) => id) : undefined,
    firewalls: firewallIDs.length > 0 ? firewallIDs.map((firewall) => ({ firewall })) : undefined,
    networks: attachment && !attachment.range ? [attachment.network.id] : undefined,
    start_after_create: !attachment?.range,
    public_net: { enable_ipv4: publicNet.ipv4, enable_ipv6: publicNet.ipv6, ...ips },
  };
}

async function order(scope: MachineScope, origin: Origin, shape: Shape): Promise<Attempt> {
  const { pass, project, caller } = scope;
  const { spec, metadata } = pass.object;
  const wanted: Order = {
    type: shape.server_type,
    location: shape.location,
    shape: digest(JSON.stringify([scope.identity.id, shape, spec.placementGroupName, spec.existingPlacementGroup]), 16),
  };
  const known = project.stock.refusalOf(wanted);
  if (known) return { state: "refused", refusal: known };
  // The Secret is read for each create, as its join token is rotated.
  const userData = await readUserData(scope, origin.bootstrapSecret);
  if (userData.state !== "ready") return userData;
  project.client.budget.takeTurn(metadata.uid ?? metadata.name, caller);
  const earlierName = annotation(pass.object, STATE.creating);
  const name = await announceCreate(scope, earlierName ?? freeName(scope));
  const labels = {
    ...spec.labels,
    ...inheritedServerLabels(scope.hetznerCluster, pass.object),
    ...scope.labels,
    ...roleLabels(isControlPlane(pass.object) ? "control-plane" : "worker"),
  };
  const request = { ...shape, name, labels, user_data: userData.status };
  try {
    const attempt = await project.stock.attempt(wanted, () => createInGroup(scope, request));
    if ("refused" in attempt) return { state: "refused", refusal: attempt.refused };
    if (attempt.created.state === "ready") await rereadPrimaryIPs(scope, attempt.created.status);
    return attempt.created;
  } catch (error) {
    // The next token must not be asked to see a server that this one could not create.
    if (!earlierName && hasCode(error, "token_readonly", "unauthorized"))
      await pass.store({ annotations: { [STATE.creating]: "", [BLOCK_MOVE_ANNOTATION]: null } });
    if (!hasCode(error, "name_taken") || name === namesOf(scope)[1]) throw error;
    await announceCreate(scope, spareName(scope));
    return tryAgain();
  }
}

const tryAgain = (): Setback => waiting("ServerStarting", "The server is being created.", 1);

/** The place is taken last, so that machines which queue behind a refusal open no group that none of them gets into. */
async function createInGroup(scope: MachineScope, request: CreateRequest): Promise<Result<Server>> {
  const { pass, project, caller } = scope;
  // A refusal of the group says nothing about the stock of servers.
  const place = await pass.attempt(() => reservePlace(scope));
  if (place.state !== "ready") return place;
  try {
    return ready(await project.servers.create({ ...request, placement_group: place.status?.groupID }, caller));
  } catch (error) {
    if (!place.status || !isGroupFull(error)) throw error;
    project.spread.markFull(place.status.groupID);
    return tryAgain();
  } finally {
    place.status?.release();
  }
}

async function rereadPrimaryIPs({ project, caller }: MachineScope, { public_net: net }: Server): Promise<void> {
  for (const id of [net.ipv4?.id, net.ipv6?.id]) {
    // A stale "free" only costs another machine a refused create.
    if (id && project.primaryIPs.get(id)) await project.primaryIPs.read(id, caller).catch(() => {});
  }
}

async function readUserData({ pass }: MachineScope, name: string): Promise<Result<string>> {
  const secret = await pass.context.kube.get(
    secrets,
    { namespace: pass.object.metadata.namespace, name },
    { signal: pass.signal },
  );
  if (!secret) return waiting("WaitingForBootstrapData", `The bootstrap Secret ${name} does not exist yet.`, 10_000);
  const decode = (key: string): Buffer => Buffer.from(secret.data?.[key] ?? "", "base64");
  const encoded = encodeUserData(decode("value"), decode("format").toString() || undefined);
  return encoded.state === "ready" ? encoded : { ...encoded, retryAfterMs: 60_000 };
}

/**
 * The name is Hetzner's only guard against a second server, so it is stored, with the finalizer, before the create:
 * every later attempt uses the same. clusterctl move waits until the server is recorded.
 */
async function announceCreate({ pass }: MachineScope, name: string): Promise<string> {
  await pass.store({ finalizer: true, annotations: { [STATE.creating]: name, [BLOCK_MOVE_ANNOTATION]: BLOCKS_MOVE } });
  return name;
}

function namesOf({ identity, pass: { object } }: MachineScope): [string, string] {
  return serverNames(identity, { kind: object.kind, name: object.metadata.name });
}

function freeName(scope: MachineScope): string {
  const [name] = namesOf(scope);
  const holder = scope.project.servers.holderOf(name);
  return holder && !carries(holder, scope.labels) ? spareName(scope) : name;
}

function spareName(scope: MachineScope): string {
  const [name, spare] = namesOf(scope);
  scope.pass.context.events.warning(
    scope.pass.object,
    "NameTaken",
    `A server that is not this machine's is named ${name}. It is left alone, and this one is named ${spare}.`,
  );
  return spare;
}

function describeRefusal({ pass, project }: MachineScope, { kind, message, untilMs }: Refusal): Setback {
  const retryAfterMs = untilMs - pass.context.clock.now();
  if (kind === "quota")
    return stalled(
      "QuotaExceeded",
      `${message} This is a limit of the account, not a lack of stock. Ask Hetzner to raise it, or free some.`,
      retryAfterMs,
    );
  if (pass.condition("Ready")?.reason === "RequestRefused") return stalled("RequestRefused", message, retryAfterMs);
  // An image, key, network or firewall may have been replaced since it was cached. If so, the next request differs.
  project.catalogue.doubt();
  for (const cached of [project.networks, project.firewalls, project.placementGroups]) cached.doubt();
  return stalled("RequestRefused", message, 2000);
}

function listOf(candidates: readonly Candidate[]): string {
  const names = candidates.map(({ type, location }) => `${type.name} in ${location}`);
  return firstFew(names, MOST_NAMED);
}

function explainChoice({ pass }: MachineScope, chosen: Candidate, soldOut: readonly Candidate[]): string {
  const named = namedTypes(pass.object.spec);
  const index = named.indexOf(chosen.type.name);
  const what =
    index < 0
      ? "the cheapest type in stock that meets the requirements"
      : index === 0
        ? "the type asked for"
        : "a fallback";
  const earlier = index < 0 ? named : named.slice(0, index);
  const unusable = earlier.filter((name) => !soldOut.some(({ type }) => type.name === name));
  const causes = [
    soldOut.length > 0 && `Sold out: ${listOf(soldOut)}.`,
    unusable.length > 0 && `Not offered there, or without an image: ${unusable.join(", ")}.`,
  ];
  return [`${listOf([chosen])} is ${what}.`, ...causes.filter(Boolean)].join(" ");
}
