import { MISS_REFRESH_MS } from "../../hetzner/collection.ts";
import { hasCode } from "../../hetzner/errors.ts";
import type { LoadBalancer } from "../../hetzner/wire.ts";
import { msSince } from "../../lib/clock.ts";
import { ANNOTATION_PREFIX, type Options, readOptions, unknownAnnotations } from "./annotations.ts";
import { applyChanges } from "./apply.ts";
import {
  deleteCertificates,
  ensureCertificate,
  isIssued,
  ownCertificates,
  takeOverCertificates,
} from "./certificates.ts";
import { type Claim, findClaim, recordClaim, requireOwnProject } from "./claim.ts";
import { createLoadBalancer } from "./create.ts";
import { resolveIntents } from "./intents.ts";
import { type LoadBalancerPlan, planLoadBalancer } from "./plan.ts";
import { portProblem, wantedServices } from "./ports.ts";
import type { ServiceScope } from "./scope.ts";
import { ingressOf } from "./services.ts";
import { addFinalizer, ingressFor, publish } from "./status.ts";

const FIRST_LOOK_MS = 2500;
const SLOW_CREATE_MS = 2 * 60_000;

/** Gives the Service its load balancer. When nothing differs, it sends no request. */
export async function ensureLoadBalancer(scope: ServiceScope): Promise<void> {
  const { service, project, events } = scope;
  warnOfIgnored(scope);
  await resolveIntents(scope);
  const options = readOptions(service.metadata.annotations, scope.settings.defaults);
  await addFinalizer(scope);
  const claim = await locate(scope, options);
  if (claim && !(await isReady(scope, claim.balancer))) return;
  const known = claim && (project.loadBalancers.get(claim.balancer.id) ?? claim.balancer);
  const plan = await planLoadBalancer(scope, options, known);
  if (!claim || !known) return create(scope, options, plan);

  const claimed = await recordClaim(scope, claim, options.name);
  if (scope.mode === "standalone") await takeOverCertificates(scope);
  const commands = await configure(scope, options, plan, known);
  const balancer = project.loadBalancers.get(known.id);
  if (!balancer) return;
  warnOfLocation(scope, balancer);
  const published = await publish(scope, ingressFor(balancer, options));
  if (claimed || published) {
    events.normal(
      service,
      "EnsuredLoadBalancer",
      `Load balancer ${balancer.name} (${balancer.id}) serves the Service.`,
    );
  } else if (commands.length > 0) {
    events.normal(
      service,
      "UpdatedLoadBalancer",
      `Changed load balancer ${balancer.id}: ${[...new Set(commands)].join(", ")}.`,
    );
  }
}

async function locate(scope: ServiceScope, options: Options): Promise<Claim | undefined> {
  const claim = await findClaim(scope, options.name);
  if (claim || ingressOf(scope.service).length === 0) return claim;
  // The Service has had a load balancer, and a new one means a new address: make sure.
  await scope.project.loadBalancers.load(scope.call, MISS_REFRESH_MS);
  return findClaim(scope, options.name);
}

async function create(scope: ServiceScope, options: Options, plan: LoadBalancerPlan): Promise<void> {
  const { service, events, waits, clock } = scope;
  await requireOwnProject(scope);
  try {
    const balancer = await createLoadBalancer(scope, options, plan);
    events.normal(service, "EnsuringLoadBalancer", `Created load balancer ${balancer.name} (${balancer.id}).`);
    if (ingressOf(service).length > 0) {
      scope.warn("LoadBalancerReplaced", "The Service's load balancer was gone. The new one has new addresses.");
    }
  } catch (error) {
    // The holder of the name is cached now, and is judged by the next pass.
    if (!hasCode(error, "name_taken") || !(await findClaim(scope, options.name))) throw error;
  }
  waits.wakeAt(clock.now() + FIRST_LOOK_MS);
}

/** A new load balancer has no address, and takes no action, until Hetzner has finished it. */
async function isReady(scope: ServiceScope, balancer: LoadBalancer): Promise<boolean> {
  const hasAddress = ({ public_net: net, private_net: attachments }: LoadBalancer): boolean =>
    net.enabled ? Boolean(net.ipv4.ip) : attachments.length > 0;
  if (hasAddress(balancer)) return true;
  const { id, created } = balancer;
  const late = msSince(scope.clock, created) > SLOW_CREATE_MS;
  const fresh =
    scope.waits.isDue(`address ${id}`, FIRST_LOOK_MS) && (await scope.project.loadBalancers.read(id, scope.call));
  if (fresh && hasAddress(fresh)) return true;
  if (fresh && late) {
    const message = `Hetzner has given load balancer ${id} no address. If that lasts, delete it there to have it made again.`;
    scope.warn("LoadBalancerPending", message);
  }
  return false;
}

/** Until a managed certificate is issued the ports stay as they are, with the one that it replaces. */
async function configure(
  scope: ServiceScope,
  options: Options,
  plan: LoadBalancerPlan,
  balancer: LoadBalancer,
): Promise<string[]> {
  const certificate = plan.managed && (await ensureCertificate(scope, plan.managed));
  const issued = certificate && isIssued(certificate) ? [certificate.id] : undefined;
  const services =
    plan.wanted.services ?? (issued && wantedServices(scope.service, options, balancer.services, issued));
  const commands = await applyChanges(scope, balancer, { ...plan.wanted, services });
  const unwanted = ownCertificates(scope).filter(
    (each) => each.id !== certificate?.id && !scope.project.usesCertificate(each.id),
  );
  await deleteCertificates(scope, unwanted);
  return commands;
}

function warnOfIgnored(scope: ServiceScope): void {
  const { metadata, spec } = scope.service;
  const unknown = unknownAnnotations(metadata.annotations);
  if (unknown.length > 0) scope.warn("UnknownAnnotation", `Unknown, and without effect: ${unknown.join(", ")}.`);
  const problems = spec.ports?.flatMap((port) => portProblem(port) ?? []) ?? [];
  if (problems.length > 0) scope.warn("UnsupportedProtocolConfigured", problems.join(" "));
  if (spec.loadBalancerSourceRanges?.length) {
    const message = "Hetzner load balancers accept any source, so they do not enforce spec.loadBalancerSourceRanges.";
    scope.warn("UnsupportedField", message);
  }
  if (spec.loadBalancerIP) {
    const message = `spec.loadBalancerIP has no effect. To keep an address, name its load balancer in ${ANNOTATION_PREFIX}name.`;
    scope.warn("UnsupportedField", message);
  }
}

function warnOfLocation(scope: ServiceScope, { location }: LoadBalancer): void {
  const asked = scope.service.metadata.annotations?.[`${ANNOTATION_PREFIX}location`];
  if (!asked || asked === location.name) return;
  const message = `${ANNOTATION_PREFIX}location is ${asked}, but the load balancer is in ${location.name} and cannot move.`;
  scope.warn("LocationUnchanged", message);
}
