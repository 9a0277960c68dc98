import { nodeSelector } from "./node-selector.ts";
import { Refusal } from "./refusal.ts";
import {
  anyText,
  bool,
  domain,
  hostName,
  integer,
  ipv4,
  ipv4Range,
  listOf,
  matching,
  oneOf,
  orEmpty,
  quoted,
  resourceName,
  seconds,
  type ValueType,
} from "./value-types.ts";

export const ANNOTATION_PREFIX = "load-balancer.hetzner.cloud/";

const protocol = oneOf("tcp", "http", "https");
const catalogueName = orEmpty(matching("a name from Hetzner's catalogue", /^[\w-]{1,63}$/));
/** HCCM takes a bad value of this one for false. */
const lenientBool: ValueType<boolean> = { ...bool, read: (text) => bool.read(text) ?? false };

/** Every annotation of Hetzner's own cloud controller manager, with the limits that the Cloud API sets. */
export const ANNOTATIONS = {
  name: orEmpty(resourceName),
  type: catalogueName,
  location: catalogueName,
  "network-zone": catalogueName,
  "algorithm-type": oneOf("round_robin", "least_connections"),
  hostname: orEmpty(hostName),
  "ipv6-disabled": bool,
  "disable-private-ingress": bool,
  "disable-public-network": bool,
  "use-private-ip": bool,
  "private-ipv4": ipv4,
  "private-subnet-ip-range": ipv4Range,
  "ipv4-rdns": hostName,
  "ipv6-rdns": hostName,
  "node-selector": nodeSelector,
  protocol,
  "uses-proxyprotocol": bool,
  "http-sticky-sessions": bool,
  "http-cookie-name": matching("a cookie name of at most 100 characters", /^[\w!#$%&'*+.^`|~-]{1,100}$/),
  "http-cookie-lifetime": seconds(30, 86_400),
  "http-timeout-idle": seconds(30, 300),
  "http-redirect-http": bool,
  "certificate-type": anyText,
  "http-certificates": listOf(resourceName, 50),
  "http-managed-certificate-name": orEmpty(resourceName),
  "http-managed-certificate-domains": listOf(domain, 100),
  "http-managed-certificate-acme-staging": lenientBool,
  "health-check-protocol": protocol,
  "health-check-port": integer(1, 65_535),
  "health-check-interval": seconds(3, 60),
  "health-check-timeout": seconds(1, 60),
  "health-check-retries": integer(1, 5),
  "health-check-http-domain": matching("a host of at most 128 characters", /^[!-~]{0,128}$/),
  "health-check-http-path": matching("a path of at most 256 characters that starts with /", /^\/[!-~]{0,255}$/),
  "health-check-http-validate-certificate": bool,
  "http-status-codes": listOf(matching("a status code such as 200 or 2??", /^[\d?*]{1,3}$/), 20),
  ipv4: anyText,
  ipv6: anyText,
  id: anyText,
} satisfies Record<string, ValueType<unknown>>;

export type Annotation = keyof typeof ANNOTATIONS;

/** What a Service asks for, by annotation or by the cluster's defaults. */
export type Options = { readonly [Name in Annotation]?: ReturnType<(typeof ANNOTATIONS)[Name]["read"]> };

export function invalid(annotation: Annotation, problem: string): Refusal {
  return new Refusal("InvalidAnnotation", `${ANNOTATION_PREFIX}${annotation} ${problem}`);
}

/** Throws a refusal that names every bad value. */
export function readOptions(annotations: Readonly<Record<string, string>> = {}, defaults: Options = {}): Options {
  const options: Record<string, unknown> = { ...defaults };
  const problems: string[] = [];
  for (const [name, type] of Object.entries(ANNOTATIONS)) {
    const text = annotations[ANNOTATION_PREFIX + name];
    if (text === undefined) continue;
    const value = type.read(text);
    if (value === undefined)
      problems.push(`${ANNOTATION_PREFIX}${name} is ${quoted(text)}. It must be ${type.expected}.`);
    options[name] = value === "" ? undefined : value;
  }
  if (problems.length > 0) throw new Refusal("InvalidAnnotation", problems.join(" "));
  return options;
}

export function unknownAnnotations(annotations: Readonly<Record<string, string>> = {}): string[] {
  return Object.keys(annotations).filter(
    (key) => key.startsWith(ANNOTATION_PREFIX) && !Object.hasOwn(ANNOTATIONS, key.slice(ANNOTATION_PREFIX.length)),
  );
}
