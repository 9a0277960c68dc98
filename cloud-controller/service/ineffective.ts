/** Finds what a Service asks for that can have no effect. A value that only asks for what happens anyway is left alone. */
import type { LoadBalancer } from "../../hetzner/wire.ts";
import { parseAddress, parseRange, within } from "../../lib/ip-range.ts";
import { type Annotation, ANNOTATION_PREFIX, type Options, unknownAnnotations } from "./annotations.ts";
import { checkKind, forwardedPorts, portProblem } from "./ports.ts";
import type { Warning } from "./refusal.ts";
import { annotationOf, type Service, SOURCE_RANGES_ANNOTATION } from "./services.ts";
import { bool } from "./value-types.ts";

/** The annotations, whether they have no effect, and why. */
type Rule = readonly [readonly Annotation[], boolean, string];

const COOKIE = ["http-cookie-name", "http-cookie-lifetime"] as const;
const MANAGED = [
  "http-managed-certificate-name",
  "http-managed-certificate-domains",
  "http-managed-certificate-acme-staging",
] as const;
const PROBE = [
  "health-check-http-domain",
  "health-check-http-path",
  "health-check-http-validate-certificate",
  "http-status-codes",
] as const;

/** What the Service alone shows. */
export function unsupportedSettings({ metadata, spec }: Service): Warning[] {
  const unknown = unknownAnnotations(metadata.annotations);
  const problems = spec.ports?.flatMap((port) => portProblem(port) ?? []) ?? [];
  const anySource = "Hetzner load balancers accept any source, so they do not enforce";
  const fields = [
    spec.loadBalancerSourceRanges?.length && `${anySource} spec.loadBalancerSourceRanges.`,
    metadata.annotations?.[SOURCE_RANGES_ANNOTATION] && `${anySource} ${SOURCE_RANGES_ANNOTATION}.`,
    spec.loadBalancerIP &&
      `spec.loadBalancerIP has no effect. To keep an address, name its load balancer in ${ANNOTATION_PREFIX}name.`,
    spec.sessionAffinity === "ClientIP" &&
      `spec.sessionAffinity does not keep a client on one Node. For HTTP, use ${ANNOTATION_PREFIX}http-sticky-sessions.`,
    spec.ipFamilies?.includes("IPv4") === false &&
      "spec.ipFamilies lacks IPv4, by which the load balancer reaches the node ports.",
  ];
  return [
    ...(unknown.length > 0
      ? [{ reason: "UnknownAnnotation", message: `Unknown, and without effect: ${unknown.join(", ")}.` }]
      : []),
    ...(problems.length > 0 ? [{ reason: "UnsupportedProtocolConfigured", message: problems.join(" ") }] : []),
    ...fields.flatMap((message) => (message ? { reason: "UnsupportedField", message } : [])),
  ];
}

/** `options` include the cluster's defaults. The load balancer tells what the annotations that are absent have left. */
export function ineffectiveAnnotations(service: Service, options: Options, balancer?: LoadBalancer): Warning[] {
  const rules = [...portRules(service, options, balancer), ...addressRules(options, balancer)];
  const named = new Set<Annotation>();
  const messages = rules.flatMap(([annotations, applies, why]) => {
    const set = annotations.filter(
      (name) => applies && options[name] && annotationOf(service, name) && !named.has(name),
    );
    for (const name of set) named.add(name);
    return set.length > 0 ? `Without effect: ${set.map((name) => ANNOTATION_PREFIX + name).join(", ")}. ${why}` : [];
  });
  const staging = annotationOf(service, "http-managed-certificate-acme-staging");
  if (staging !== undefined && bool.read(staging) === undefined)
    messages.push(
      `${ANNOTATION_PREFIX}http-managed-certificate-acme-staging is not true or false, and counts as false.`,
    );
  const warnings = messages.map((message) => ({ reason: "IneffectiveAnnotation", message }));
  if (!isPrivate(options, balancer) || !options["disable-private-ingress"] || options.hostname) return warnings;
  const message = `The Service has no address: ${ANNOTATION_PREFIX}disable-public-network turns the public ones off, and ${ANNOTATION_PREFIX}disable-private-ingress hides the private one. Set one of them to false, or set hostname.`;
  return [...warnings, { reason: "NoAddress", message }];
}

function portRules(service: Service, options: Options, balancer?: LoadBalancer): Rule[] {
  const { protocol = "tcp", "certificate-type": source = "uploaded" } = options;
  const present = balancer?.services[0];
  const isSticky = options["http-sticky-sessions"] ?? present?.http?.sticky_sessions ?? false;
  const isManaged = source === "managed";
  const needsHTTPS = "It needs the protocol https.";
  return [
    [
      ["http-sticky-sessions", ...COOKIE, "http-timeout-idle"],
      protocol === "tcp",
      "It needs the protocol http or https.",
    ],
    [COOKIE, !isSticky, "It needs http-sticky-sessions."],
    [["certificate-type"], !isManaged && source !== "uploaded", "Anything but managed counts as uploaded."],
    [["certificate-type", ...MANAGED], isManaged && protocol !== "https", `${needsHTTPS} No certificate is ordered.`],
    [["http-redirect-http", "http-certificates"], protocol !== "https", needsHTTPS],
    [
      ["http-redirect-http"],
      !forwardedPorts(service, options).some((port) => port.redirects),
      "It needs a port other than 80.",
    ],
    [["http-certificates"], isManaged, "The managed certificate is used instead."],
    [MANAGED, !isManaged, "It needs certificate-type to be managed."],
    [
      PROBE,
      checkKind(service, options, present?.proxyprotocol) !== "http",
      "It needs health-check-protocol to be http or https.",
    ],
  ];
}

function addressRules(options: Options, balancer?: LoadBalancer): Rule[] {
  const rdns: Rule = [["ipv4-rdns", "ipv6-rdns"], isPrivate(options, balancer), "The public interface is off."];
  if (!balancer) return [rdns];
  const { public_net: net, private_net: attachments, id } = balancer;
  const range = parseRange(options["private-subnet-ip-range"] ?? "");
  const isElsewhere = attachments.some(({ ip }) => !within(parseAddress(ip), range));
  // Older releases of HCCM wrote these three, so one that agrees with the load balancer is no mistake.
  const chosen = `To use an existing load balancer, name it in ${ANNOTATION_PREFIX}name.`;
  return [
    rdns,
    [
      ["private-subnet-ip-range"],
      isElsewhere,
      "The load balancer has joined another subnet. To move it, set private-ipv4.",
    ],
    [["private-subnet-ip-range"], attachments.length === 0, "The load balancer is in no network."],
    [["ipv4"], options.ipv4 !== net.ipv4.ip, chosen],
    [["ipv6"], options.ipv6 !== net.ipv6.ip, chosen],
    [["id"], options.id !== String(id), chosen],
  ];
}

function isPrivate(options: Options, balancer?: LoadBalancer): boolean {
  return balancer ? !balancer.public_net.enabled : options["disable-public-network"] === true;
}
