/** The Cloud API's front door: tokens, the rate limit, injected faults and the request log. */
import { randomBytes } from "node:crypto";
import { type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import { Bucket } from "./bucket.ts";
import { ApiError } from "./errors.ts";
import type { RequestFault } from "./faults.ts";
import { dispatch, routeOf, splitTarget } from "./router.ts";
import type { ProjectState, World } from "./state.ts";
import type { ErrorFaultOptions, Exchange, LoggedRequest } from "./types.ts";

/** A reply as it stood when the request took effect, however late it is sent. */
interface Answer {
  status: number;
  text: string;
  errorCode?: string;
  /** From a proxy: neither JSON nor rate limit headers. */
  bare?: boolean;
  /** What a fault sends in place of `text`. Listeners still hear `text`. */
  altered?: string;
}

interface Conversation {
  entry: LoggedRequest;
  body: unknown;
  headers: Record<string, number>;
  response: ServerResponse;
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Returns the error instead of throwing it, because the token and the budget are checked first. */
function parseBody(request: IncomingMessage, text: string): Record<string, unknown> | ApiError | undefined {
  if (text === "") return undefined;
  if (!request.headers["content-type"]?.startsWith("application/json")) {
    return new ApiError("json_error", "the Content-Type must be application/json");
  }
  try {
    const body: unknown = JSON.parse(text);
    if (body === null) return undefined;
    return isObject(body) ? body : new ApiError("json_error", "the body must be a JSON object");
  } catch {
    return new ApiError("json_error", "the body is not valid JSON");
  }
}

function withUnknownFields(body: Record<string, unknown>): Record<string, unknown> {
  const extend = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(extend);
    return isObject(value) ? { ...value, added_later: true } : value;
  };
  return Object.fromEntries(Object.entries(body).map(([key, value]) => [key, extend(value)]));
}

function rateLimitMessage(token: string): string {
  return `limit of requests per hour for token '${token.slice(0, 32)}...' reached.`;
}

export class CloudApi {
  readonly listeners = new Set<(exchange: Exchange) => void>();
  readonly #world: World;
  readonly #anonymousBucket: Bucket;

  constructor(world: World) {
    this.#world = world;
    this.#anonymousBucket = new Bucket(world.clock, world.rateLimit);
  }

  handle(request: IncomingMessage, text: string, response: ServerResponse): void {
    const world = this.#world;
    const parsed = parseBody(request, text);
    const body = parsed instanceof ApiError ? undefined : parsed;
    const entry = this.#log(request, body);
    const grant = world.tokens.get(entry.token);
    grant?.project.requests.push(entry);

    const bucket = grant?.project.bucket ?? this.#anonymousBucket;
    const admitted = bucket.admit(world.switches.refusalCostsRequest);
    const conversation = { entry, body, headers: bucket.headers(), response };
    const refuse = (error: ApiError): void => this.#send(conversation, this.#refusal(error));
    if (!admitted) return refuse(new ApiError("rate_limit_exceeded", rateLimitMessage(entry.token)));
    if (!grant) return refuse(new ApiError("unauthorized", "unable to authenticate"));
    if (grant.readOnly && entry.method !== "GET")
      return refuse(new ApiError("token_readonly", "the token is read-only"));
    if (parsed instanceof ApiError) return refuse(parsed);

    const { project } = grant;
    const fault = project.faults.forRequest(entry) ?? world.faults.forRequest(entry);
    if (fault) this.#misbehave(conversation, project, fault);
    else this.#send(conversation, this.#serve(conversation, project));
  }

  #log(request: IncomingMessage, body: Record<string, unknown> | undefined): LoggedRequest {
    const { path, query } = splitTarget((request.url ?? "").replace(/^\/v1/, ""));
    const { user_data: _userData, private_key: _privateKey, ...shown } = body ?? {};
    const entry: LoggedRequest = {
      time: this.#world.clock.now(),
      method: request.method ?? "",
      route: routeOf(path),
      path,
      query,
      body: body && shown,
      status: 0,
      errorCode: undefined,
      token: /^Bearer (.+)$/.exec(request.headers.authorization ?? "")?.[1] ?? "",
      written: [],
    };
    this.#world.requests.push(entry);
    return entry;
  }

  #serve({ entry, body }: Conversation, project: ProjectState): Answer {
    const world = this.#world;
    const written = new Set<number>();
    try {
      const reply = dispatch(entry.method, entry.path, {
        world,
        project,
        query: entry.query,
        body,
        byUser: false,
        written,
      });
      entry.written = [...written];
      if (!reply.body) return { status: reply.status, text: "" };
      return {
        status: reply.status,
        text: JSON.stringify(world.switches.unknownFields ? withUnknownFields(reply.body) : reply.body),
      };
    } catch (error) {
      if (error instanceof ApiError) return this.#refusal(error);
      throw error;
    }
  }

  #refusal({ code, message, status, details }: ApiError): Answer {
    const error = { code, message, details: this.#world.switches.nullDetails ? null : details };
    return { status, text: JSON.stringify({ error }), errorCode: code };
  }

  #injectedError({ entry, headers }: Conversation, options: ErrorFaultOptions): Answer {
    const { code = "server_error", status, details } = options;
    if (options.bare) {
      const bareStatus = status ?? 502;
      return {
        status: bareStatus,
        bare: true,
        text: `<html><h1>${bareStatus} ${STATUS_CODES[bareStatus]}</h1></html>`,
      };
    }
    const limited = code === "rate_limit_exceeded";
    if (limited) headers["RateLimit-Remaining"] = 0;
    const message = options.message ?? (limited ? rateLimitMessage(entry.token) : code.replaceAll("_", " "));
    return this.#refusal(new ApiError(code, message, { status, details }));
  }

  #misbehave(conversation: Conversation, project: ProjectState, fault: RequestFault): void {
    const { effect } = fault;
    conversation.entry.fault = effect.kind;
    switch (effect.kind) {
      case "fail":
        if (effect.error.afterEffect) this.#serve(conversation, project);
        return this.#send(conversation, this.#injectedError(conversation, effect.error));
      case "dropReply":
        this.#serve(conversation, project);
        return this.#drop(conversation);
      case "alter": {
        const answer = this.#serve(conversation, project);
        if (answer.errorCode || answer.text === "") return this.#send(conversation, answer);
        const body = JSON.parse(answer.text) as Record<string, unknown>;
        effect.edit(body);
        return this.#send(conversation, { ...answer, altered: JSON.stringify(body) });
      }
      case "hold": {
        const answer = effect.beforeEffect ? undefined : this.#serve(conversation, project);
        return fault.whenCleared(() => this.#send(conversation, answer ?? this.#serve(conversation, project)));
      }
      default:
        return fault.whenCleared(() => this.#drop(conversation));
    }
  }

  #drop({ entry, body, response }: Conversation): void {
    response.destroy();
    for (const listener of this.listeners) listener({ request: entry, requestBody: body, replyBody: undefined });
  }

  #send({ entry, body, headers, response }: Conversation, { status, text, errorCode, bare, altered }: Answer): void {
    const send = (): void => {
      entry.status = status;
      entry.errorCode = errorCode;
      const usual = { ...headers, "X-Correlation-Id": randomBytes(8).toString("hex") };
      // Hetzner's own client fails on an empty body that claims to be JSON.
      const type = text === "" ? {} : { "Content-Type": "application/json" };
      response.writeHead(status, bare ? { "Content-Type": "text/html" } : { ...usual, ...type });
      response.end(altered ?? text);
      if (this.listeners.size === 0) return;
      const replyBody: unknown = bare ? text : text === "" ? undefined : JSON.parse(text);
      for (const listener of this.listeners) listener({ request: entry, requestBody: body, replyBody });
    };
    const { replyMs } = this.#world.timing;
    if (replyMs > 0) this.#world.scheduler.after(replyMs, send);
    else send();
  }
}
