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

export function invalid(annotation: Annotation, problem: string, { costly = false } = {}): Refusal {
  return new Refusal("InvalidAnnotation", `${ANNOTATION_PREFIX}${annotation} ${problem}`, { annotation, costly });
}

export interface Reading {
  /** Lacks each bad annotation. Its default does not stand in, as that could undo what the last good value did. */
  readonly options: Options;
  readonly mistakes: ReadonlyMap<Annotation, Refusal>;
}

export function readAnnotations(annotations: Readonly<Record<string, string>> = {}, defaults: Options = {}): Reading {
  const options: { -readonly [Name in Annotation]?: unknown } = { ...defaults };
  const mistakes = new Map<Annotation, Refusal>();
  const textOf = (name: Annotation): string | undefined => annotations[ANNOTATION_PREFIX + name];
  for (const name of Object.keys(ANNOTATIONS) as Annotation[]) {
    const text = textOf(name);
    if (text === undefined) continue;
    const { expected } = ANNOTATIONS[name];
    const value = ANNOTATIONS[name].read(text);
    if (value === undefined) mistakes.set(name, invalid(name, `is ${quoted(text)}. It must be ${expected}.`));
    options[name] = value === "" ? undefined : value;
  }
  const [interval, timeout] = ["health-check-interval", "health-check-timeout"] as const;
  if (Number(options[timeout]) > Number(options[interval])) {
    const annotated = [interval, timeout].filter((name) => textOf(name) !== undefined);
    const problem = `is ${Number(options[timeout])}s. It must not exceed ${interval}, which is ${Number(options[interval])}s.`;
    // An annotation beats the other's default, which then follows it.
    if (annotated.length !== 1) mistakes.set(timeout, invalid(timeout, problem));
    for (const name of [interval, timeout]) if (annotated.length !== 1 || name !== annotated[0]) delete options[name];
  }
  return { options: options as Options, mistakes };
}

export function isKnownAnnotation(key: string): boolean {
  return key.startsWith(ANNOTATION_PREFIX) && Object.hasOwn(ANNOTATIONS, key.slice(ANNOTATION_PREFIX.length));
}

/** Also true for a prefix that is slightly misspelt. */
export function isMeantForHetzner(key: string): boolean {
  return /^load-?balancers?\.hetzner\./.test(key);
}

export function unknownAnnotations(annotations: Readonly<Record<string, string>> = {}): string[] {
  return Object.keys(annotations).filter((key) => isMeantForHetzner(key) && !isKnownAnnotation(key));
}
