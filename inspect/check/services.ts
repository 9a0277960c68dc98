/** Tells of a Service what the Service controller would tell in events, as far as that shows before it is applied. */
import { type Finding, refuse, under, warn } from "../../api/finding.ts";
import { listAt, objectAt, valueAt } from "../../api/json.ts";
import {
  type Annotation,
  ANNOTATION_PREFIX,
  ANNOTATIONS,
  type Options,
  readAnnotations,
  unknownAnnotations,
} from "../../cloud-controller/service/annotations.ts";
import { ineffectiveAnnotations, unsupportedSettings } from "../../cloud-controller/service/ineffective.ts";
import { forwardedPorts } from "../../cloud-controller/service/ports.ts";
import type { Service } from "../../cloud-controller/service/services.ts";
import { closest } from "../suggest.ts";
import { checkMetadata } from "./admission.ts";
import type { BalancerLimits } from "./capacity.ts";
import { checkBalancerType } from "./cloud-cluster.ts";
import { textAt } from "./fields.ts";
import type { Manifest } from "./problem.ts";
import { checkLocation, checkZone, type ProjectView } from "./project.ts";

const FIELD = "metadata.annotations";
/** Stands for the ports that the API server has yet to choose. */
const NODE_PORT = 30_000;

/** Undefined for any object that the Service controller would leave alone. */
function serviceIn({ object, kind }: Manifest): Service | undefined {
  const spec = objectAt(object, ["spec"]);
  if (object.apiVersion !== "v1" || kind !== "Service" || spec.type !== "LoadBalancer" || spec.loadBalancerClass)
    return undefined;
  const texts = (field: string): string[] | undefined =>
    spec[field] ? listAt(spec, [field]).map((each) => textAt(each)) : undefined;
  const ports = listAt(spec, ["ports"]).map((port) => ({
    port: Number(valueAt(port, ["port"])),
    protocol: textAt(port, "protocol") || undefined,
    nodePort: valueAt(port, ["nodePort"]) || spec.allocateLoadBalancerNodePorts !== false ? NODE_PORT : undefined,
  }));
  const annotations = Object.entries(objectAt(object, ["metadata", "annotations"])).flatMap(([key, value]) =>
    typeof (value ?? "") === "string" ? [[key, textAt(value)] as const] : [],
  );
  return {
    metadata: { name: textAt(object, "metadata", "name"), annotations: Object.fromEntries(annotations) },
    spec: {
      type: spec.type,
      ports,
      externalTrafficPolicy: textAt(spec, "externalTrafficPolicy"),
      healthCheckNodePort: NODE_PORT,
      loadBalancerIP: textAt(spec, "loadBalancerIP"),
      loadBalancerSourceRanges: texts("loadBalancerSourceRanges"),
      sessionAffinity: textAt(spec, "sessionAffinity"),
      ipFamilies: texts("ipFamilies"),
    },
  };
}

/** `view` is absent without a token. The cluster's defaults are not known, so only what the Service says is judged. */
export async function checkService(
  manifest: Manifest,
  types: readonly BalancerLimits[],
  view: ProjectView | undefined,
): Promise<Finding[]> {
  const service = serviceIn(manifest);
  if (!service) return [];
  const { annotations } = service.metadata;
  const { options, mistakes } = readAnnotations(annotations);
  const warnings = [...unsupportedSettings(service), ...ineffectiveAnnotations(service, options)];
  return [
    ...under("metadata", checkMetadata(manifest.object.metadata, true)),
    ...Array.from(mistakes, ([name, { message }]) =>
      findingOf(refuse, fieldOf(name), message.replace(`${ANNOTATION_PREFIX}${name} `, "")),
    ),
    ...unknownAnnotations(annotations).map(unknownAnnotation),
    ...warnings.flatMap(({ reason, message }) =>
      reason === "UnknownAnnotation" ? [] : findingOf(warn, subjectOf(message), message),
    ),
    // An annotation with a bad value would look absent.
    ...(mistakes.size === 0 ? checkCombinations(service, options, types) : []),
    ...(view ? await checkInProject(view, options) : []),
  ];
}

function fieldOf(name: Annotation): string {
  return `${FIELD}.${ANNOTATION_PREFIX}${name}`;
}

/** The first annotation or field that a message of the controller names. */
function subjectOf(message: string): string {
  const [, annotation, field] = /([\w.-]+\/[\w-]+)|\b(spec\.\w+)/.exec(message) ?? [];
  return annotation ? `${FIELD}.${annotation}` : (field ?? "spec.ports");
}

/** The controller's messages state the problem, and then the fix. */
function findingOf(report: typeof refuse, path: string, text: string): Finding {
  const end = text.lastIndexOf(". ");
  return end < 0
    ? report(path, text, "Correct it, or remove it")
    : report(path, text.slice(0, end), text.slice(end + 2));
}

function unknownAnnotation(key: string): Finding {
  const names = Object.keys(ANNOTATIONS);
  const name = key.slice(key.indexOf("/") + 1);
  const meant =
    names.find((each) => each === name) ?? closest(name, names) ?? names.find((each) => each.startsWith(`${name}-`));
  const fix = meant ? `Did you mean "${ANNOTATION_PREFIX}${meant}"?` : "Remove it";
  return warn(`${FIELD}.${key}`, "is unknown, and has no effect", fix);
}

function* checkCombinations(service: Service, options: Options, types: readonly BalancerLimits[]): Generator<Finding> {
  const isManaged = options["certificate-type"] === "managed";
  if (isManaged && !options["http-managed-certificate-domains"])
    yield refuse(
      fieldOf("certificate-type"),
      "is managed, but no domain is named",
      "Set http-managed-certificate-domains",
    );
  // A load balancer that exists may have certificates already.
  if (options.protocol === "https" && !isManaged && !options["http-certificates"])
    yield (options.name ? warn : refuse)(
      fieldOf("protocol"),
      "is https, but there is no certificate",
      "Set http-certificates, or certificate-type to managed",
    );
  if (options["disable-public-network"] && options["use-private-ip"] === false)
    yield refuse(
      fieldOf("use-private-ip"),
      "cannot be false while the public interface is off",
      "Remove it, or disable-public-network",
    );
  const ports = forwardedPorts(service, options).length;
  if (ports === 0) yield refuse("spec.ports", "has no port that can be forwarded", "Add a TCP port with a node port");
  const type = types.find(({ name }) => name === options.type);
  if (type && ports > type.max_services)
    yield refuse(
      fieldOf("type"),
      `an ${type.name} holds ${type.max_services} ports, and not ${ports}`,
      "Name a larger type",
    );
}

async function checkInProject(view: ProjectView, options: Options): Promise<Finding[]> {
  const { type, location, "network-zone": zone } = options;
  const isID = (text: string): boolean => /^\d+$/.test(text);
  const findings = [
    ...(type && !isID(type) ? checkBalancerType(view, type, fieldOf("type")) : []),
    ...(location ? checkLocation(view, location, fieldOf("location"), undefined) : []),
    ...(zone && !location ? checkZone(view, zone, fieldOf("network-zone")) : []),
  ];
  const isUsed = options.protocol === "https" && options["certificate-type"] !== "managed";
  const missing: Finding[] = [];
  for (const entry of isUsed ? (options["http-certificates"] ?? []) : [])
    await view.resolve("certificates", isID(entry) ? { id: Number(entry) } : { name: entry }, "", missing);
  return [...findings, ...missing.map((finding) => ({ ...finding, path: fieldOf("http-certificates") }))];
}
