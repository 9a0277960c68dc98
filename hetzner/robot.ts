import type { Clock } from "../lib/clock.ts";
import { isRecord } from "../lib/json.ts";
import { Serial } from "../lib/serial.ts";
import { Allowance } from "./allowance.ts";
import { HetznerError, parseErrorBody, unless } from "./errors.ts";
import { digest } from "./ownership.ts";
import { checked, type Listing, malformed, sortOut, type Unreadable } from "./replies.ts";
import { exchange, type Reply } from "./transport.ts";
import type { RobotServer } from "./wire.ts";

const DEFAULT_ENDPOINT = "https://robot-ws.your-server.de";
/** Robot blocks the caller's address for this long after three failed logins. */
const LOCKOUT_MS = 10 * 60_000;
const SAFE_FAILED_LOGINS = 2;
/** How often credentials are tried that have not worked since their last refusal. */
const LOGIN_RETRY_MS = 60 * 60_000;
const LIMIT_PAUSE_MS = 5 * 60_000;
const POWER_MAX_AGE_MS = 2 * 60_000;
/** Per endpoint. The tightest limit is 200 an hour, and the account's other clients need some of it. */
export const SHARE = { burst: 30, perHour: 120 };

export interface RobotCredentials {
  readonly user: string;
  readonly password: string;
}

export interface RobotOptions {
  clock: Clock;
  endpoint?: string | undefined;
  userAgent: string;
  /** For one request, in real time. */
  deadlineMs?: number | undefined;
  /** Ends all requests. They are shared between clusters, so no single caller may cancel one. */
  signal: AbortSignal;
  onUnreadable?: ((item: Unreadable) => void) | undefined;
}

interface Login {
  readonly credentials: RobotCredentials;
  worked: boolean;
  refusedUntilMs: number;
}

/** The Robot webservice as one process sees it. Its lockout hits the source address, and so every account at once. */
export class Robot {
  readonly #options: RobotOptions;
  readonly #accounts = new Map<string, RobotAccount>();
  readonly #endpoints = new Map<string, { share: Allowance; pausedUntilMs: number }>();
  readonly #line = new Serial<"requests">();
  #failedLoginsAtMs: number[] = [];

  constructor(options: RobotOptions) {
    this.#options = options;
  }

  /** Everyone with the same credentials gets the same account, with its cache and its memory of a refusal. */
  account(credentials: RobotCredentials): RobotAccount {
    const key = digest(JSON.stringify([credentials.user, credentials.password]), 32);
    const login: Login = { credentials, worked: false, refusedUntilMs: 0 };
    // One request at a time, so that a bad password fails once and not three times side by side.
    const get = (path: string): Promise<unknown> => this.#line.run("requests", () => this.#get(login, path));
    const account = this.#accounts.get(key) ?? new RobotAccount(this.#options, get);
    this.#accounts.set(key, account);
    return account;
  }

  async #get(login: Login, path: string): Promise<unknown> {
    const { clock } = this.#options;
    this.#admit(login);
    const key = `${path.replace(/\d+$/, "{n}")} ${login.credentials.user}`;
    const endpoint = this.#endpoints.get(key) ?? { share: new Allowance(clock, SHARE), pausedUntilMs: 0 };
    this.#endpoints.set(key, endpoint);
    const waitMs = Math.max(endpoint.pausedUntilMs - clock.now(), endpoint.share.waitMs);
    if (waitMs > 0) throw limited(waitMs);
    endpoint.share.spend();

    const { status, body } = await this.#send(login.credentials, path);
    if (status === 401) {
      this.#failedLoginsAtMs.push(clock.now());
      // No refusal is final, as it may be a lockout that someone else caused.
      login.refusedUntilMs = clock.now() + (login.worked ? LOCKOUT_MS : LOGIN_RETRY_MS);
      login.worked = false;
      throw refused();
    }
    const { code } = parseErrorBody(status, body);
    // An error without Robot's code is a proxy's, and says nothing about the login.
    if (status === 200 || (status < 500 && !code.startsWith("http_"))) login.worked = true;
    if (status === 200) return body;
    if (code !== "RATE_LIMIT_EXCEEDED") throw new HetznerError(code, `Robot answered with ${code}.`, { status });
    endpoint.pausedUntilMs = clock.now() + LIMIT_PAUSE_MS;
    throw limited(LIMIT_PAUSE_MS);
  }

  #admit(login: Login): void {
    const nowMs = this.#options.clock.now();
    if (nowMs < login.refusedUntilMs) throw refused();
    this.#failedLoginsAtMs = this.#failedLoginsAtMs.filter((atMs) => atMs > nowMs - LOCKOUT_MS);
    if (login.worked || this.#failedLoginsAtMs.length < SAFE_FAILED_LOGINS) return;
    const message = "Robot has refused two logins, and a third would lock out every cluster. Waiting up to 10 minutes.";
    throw new HetznerError("robot_login_deferred", message, { retryAfterMs: 60_000 });
  }

  #send({ user, password }: RobotCredentials, path: string): Promise<Reply> {
    const { endpoint = DEFAULT_ENDPOINT, userAgent, deadlineMs = 30_000, signal } = this.#options;
    const authorization = `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`;
    const url = new URL(endpoint.replace(/\/+$/, "") + path);
    return exchange({ method: "GET", url, headers: { authorization, "user-agent": userAgent }, deadlineMs, signal });
  }
}

/** The dedicated servers of one account. */
export class RobotAccount {
  readonly #options: RobotOptions;
  readonly #get: (path: string) => Promise<unknown>;
  readonly #power = new Map<number, { off: boolean; atMs: number }>();
  #servers: RobotServer[] = [];
  #listedAtMs = -Infinity;
  #listing: Promise<void> | undefined;

  constructor(options: RobotOptions, get: (path: string) => Promise<unknown>) {
    this.#options = options;
    this.#get = get;
  }

  /** From a list that is at most `maxAgeMs` old. Callers at the same time share one. */
  async servers(maxAgeMs: number): Promise<readonly RobotServer[]> {
    if (this.#options.clock.now() - this.#listedAtMs > maxAgeMs) {
      await (this.#listing ??= this.#list().finally(() => (this.#listing = undefined)));
    }
    return this.#servers;
  }

  /** Reads one server afresh. Undefined means that Robot said that the account has no such server. */
  async read(number: number): Promise<RobotServer | undefined> {
    const reply = this.#get(`/server/${number}`).then((body) => checked("dedicated_server", unwrap(body, "server")));
    return unless(["SERVER_NOT_FOUND"], reply);
  }

  /** False also for a model that cannot tell. */
  async isOff(number: number): Promise<boolean> {
    const known = this.#power.get(number);
    if (known && this.#options.clock.now() - known.atMs < POWER_MAX_AGE_MS) return known.off;
    const reply = this.#get(`/reset/${number}`).then((body) => checked("reset", unwrap(body, "reset")));
    const off = (await unless(["RESET_NOT_AVAILABLE"], reply))?.operating_status === "shut off";
    this.#power.set(number, { off, atMs: this.#options.clock.now() });
    return off;
  }

  async #list(): Promise<void> {
    // Robot answers 404 for an empty list.
    const { items, unreadable } =
      (await unless(["SERVER_NOT_FOUND"], this.#get("/server").then(serversIn))) ?? serversIn([]);
    for (const item of unreadable) this.#options.onUnreadable?.(item);
    // An unreadable server keeps its last readable state.
    const listed = new Set(items.map(({ server_number: number }) => number));
    const kept = this.#servers.filter(
      ({ server_number: number }) => !listed.has(number) && unreadable.some(({ id = number }) => id === number),
    );
    this.#servers = [...items, ...kept];
    this.#listedAtMs = this.#options.clock.now();
  }
}

function serversIn(reply: unknown): Listing<RobotServer> {
  if (!Array.isArray(reply)) throw malformed("something other than a list of dedicated servers");
  return sortOut(
    "dedicated_server",
    reply.map((entry) => unwrap(entry, "server")),
  );
}

/** Robot wraps each item in an object with one field, in lists too. */
function unwrap(reply: unknown, field: string): unknown {
  return isRecord(reply) ? reply[field] : undefined;
}

function refused(): HetznerError {
  const message = "Robot does not accept the user and password. Put those of a webservice user in the Secret.";
  return new HetznerError("robot_unauthorized", message, { retryAfterMs: LOCKOUT_MS / 2 });
}

function limited(retryAfterMs: number): HetznerError {
  return new HetznerError("robot_rate_limited", "Robot's hourly request limit is near or reached.", { retryAfterMs });
}
