/** Holds the simulator's traffic to Hetzner's description of the Cloud API. */
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Ajv2020, type ValidateFunction } from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import type { Exchange, Simulator } from "../../simulator/index.ts";
import { skipCheck } from "./skipped-check.ts";

export const descriptionPath = fileURLToPath(new URL("../../../shared/hetzner/cloud.openapi.json", import.meta.url));

/** The description is not part of the repository. Tests that need it skip when this is false. */
export const hasDescription = existsSync(descriptionPath);

interface Schema {
  type?: string | string[];
  enum?: unknown[];
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: boolean | Schema;
  items?: Schema;
  allOf?: Schema[];
  oneOf?: Schema[];
  anyOf?: Schema[];
  unevaluatedProperties?: boolean;
  not?: Schema;
}

interface Payload {
  required?: boolean;
  content?: { "application/json": { schema: Schema } };
}

interface Operation {
  parameters?: { name: string; in: string; required?: boolean; schema: Schema }[];
  requestBody?: Payload;
  responses: Record<string, Payload>;
}

type Paths = Record<string, Record<string, Operation>>;

function branches(schema: Schema): Schema[] {
  return [...(schema.allOf ?? []), ...(schema.oneOf ?? []), ...(schema.anyOf ?? [])];
}

function walk(schema: Schema, visit: (schema: Schema) => void): void {
  visit(schema);
  const children = [...Object.values(schema.properties ?? {}), ...branches(schema), schema.items];
  for (const child of children) if (child) walk(child, visit);
}

/** Replies may carry unknown fields, and no longer carry `deprecated`. */
function amendReply(schema: Schema): void {
  if (schema.additionalProperties === false) delete schema.additionalProperties;
  schema.properties?.assignee_type?.enum?.push("unassigned", "load_balancer");
  if (!schema.properties?.deprecated) return;
  schema.required = [...new Set([...(schema.required ?? []), "deprecation"])].filter((name) => name !== "deprecated");
  schema.not = { required: ["deprecated"] };
}

/** Fields that the description words as "ID or name" but types as strings. Hetzner's own client sends numbers. */
const idOrNameFields = ["server_type", "image", "location", "load_balancer_type", "ssh_keys"];

/** Refuses unknown fields at every depth. A branch of `allOf` or `oneOf` is closed by its parent, not by itself. */
function close(schema: Schema, isBranch = false): void {
  const isStructure = schema.properties !== undefined || branches(schema).length > 0;
  if (isStructure && !isBranch) schema.unevaluatedProperties = false;
  for (const branch of branches(schema)) close(branch, true);
  for (const [name, child] of Object.entries(schema.properties ?? {})) {
    const value = child.items ?? child;
    if (idOrNameFields.includes(name) && value.type === "string") value.type = ["string", "integer"];
    close(value);
  }
}

function schemaOf(payload: Payload | undefined): Schema | undefined {
  return payload?.content?.["application/json"].schema;
}

/** Changes that Hetzner made after it published the description. */
function amendPaths(paths: Paths): Paths {
  for (const [path, { post }] of Object.entries(paths)) {
    if (path.endsWith("/change_dns_ptr")) schemaOf(post?.requestBody)?.required?.push("dns_ptr");
  }
  const deleteBalancer = paths["/load_balancers/{id}"]?.delete;
  const actionReply = paths["/servers/{id}/actions/poweron"]?.post?.responses["201"];
  if (deleteBalancer && actionReply) deleteBalancer.responses["201"] = actionReply;
  const createBalancer = schemaOf(paths["/load_balancers"]?.post?.requestBody)?.properties;
  if (createBalancer)
    createBalancer.public_net = { properties: { ipv4: { type: "integer" }, ipv6: { type: "integer" } } };
  delete paths["/datacenters"];
  delete paths["/datacenters/{id}"];
  return paths;
}

class Description {
  readonly #paths = amendPaths((JSON.parse(readFileSync(descriptionPath, "utf8")) as { paths: Paths }).paths);
  readonly #ajv = addFormats.default(new Ajv2020({ strict: false, logger: false, validateSchema: false }));
  readonly #validators = new Map<Schema, ValidateFunction>();

  check({ request, requestBody, replyBody }: Exchange): string[] {
    const operation = this.#paths[request.route]?.[request.method.toLowerCase()];
    const problems = operation
      ? [
          ...checkQuery(operation, request.query),
          ...this.#checkRequest(operation, requestBody),
          ...this.#checkReply(operation, request.status, replyBody),
        ]
      : ["request: the API has no such route"];
    return problems.map((problem) => `${request.method} ${request.route} ${problem}`);
  }

  #checkRequest({ requestBody }: Operation, body: unknown): string[] {
    const schema = schemaOf(requestBody);
    if (!schema) return Object.keys(body ?? {}).map((name) => `request: unknown field ${name}`);
    return this.#validate("request", schema, body ?? {}, close);
  }

  #checkReply({ responses }: Operation, status: number, body: unknown): string[] {
    const fromProxy = status >= 500 && typeof body === "string";
    if (status === 0 || fromProxy) return [];
    const payload = responses[status] ?? responses[`${Math.floor(status / 100)}xx`];
    if (!payload) return [`reply: unexpected status ${status}`];
    const schema = schemaOf(payload);
    if (!schema) return body === undefined ? [] : [`reply: status ${status} has no body`];
    return this.#validate("reply", schema, body, (copy) => walk(copy, amendReply));
  }

  #validate(side: string, schema: Schema, value: unknown, amend: (schema: Schema) => void): string[] {
    let validate = this.#validators.get(schema);
    if (!validate) {
      const copy = structuredClone(schema);
      amend(copy);
      validate = this.#ajv.compile(copy);
      this.#validators.set(schema, validate);
    }
    if (validate(value)) return [];
    const errors = (validate.errors ?? []).map(
      (error) => `${error.instancePath || "/"} ${error.message} ${JSON.stringify(error.params)}`,
    );
    return [`${side}: ${[...new Set(errors)].join("; ")}`];
  }
}

function checkQuery({ parameters = [] }: Operation, query: URLSearchParams): string[] {
  const known = parameters.filter((parameter) => parameter.in === "query");
  const missing = known.filter(({ name, required }) => required && !query.has(name));
  const wrong = [...query].flatMap(([name, value]) => {
    const schema = known.find((parameter) => parameter.name === name)?.schema;
    if (!schema) return [`request: unknown parameter ${name}`];
    if (schema.type !== "array" && query.getAll(name).length > 1) return [`request: parameter ${name} is repeated`];
    return (schema.items ?? schema).enum?.includes(value) === false ? [`request: ${name} cannot be ${value}`] : [];
  });
  return [...missing.map(({ name }) => `request: parameter ${name} is missing`), ...wrong];
}

let description: Description | undefined;

/** What is wrong with one request and its reply. Needs the description. */
export function checkExchange(exchange: Exchange): string[] {
  description ??= new Description();
  return description.check(exchange);
}

export interface TrafficCheck {
  /** False when the description is absent: nothing is checked then, and the run's summary says so. */
  readonly enabled: boolean;
  /** Each distinct one once, such as `POST /servers request: / must NOT have unevaluated properties …`. */
  readonly violations: string[];
  /** The routes that have answered with a success, such as "GET /servers". */
  readonly covered: ReadonlySet<string>;
}

/** Validates every Cloud API request that the simulator receives from now on, and its reply. */
export function validateTraffic(simulator: Pick<Simulator, "onExchange">): TrafficCheck {
  const violations: string[] = [];
  const covered = new Set<string>();
  if (hasDescription) {
    simulator.onExchange((exchange) => {
      const { method, route, status } = exchange.request;
      if (status >= 200 && status < 300) covered.add(`${method} ${route}`);
      for (const violation of checkExchange(exchange)) if (!violations.includes(violation)) violations.push(violation);
    });
  } else {
    skipCheck(`the check of each test's traffic against Hetzner's API description, as ${descriptionPath} is absent`);
  }
  return { enabled: hasDescription, violations, covered };
}
