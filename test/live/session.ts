import { setTimeout as sleep } from "node:timers/promises";
import { parseErrorBody, redact } from "../../hetzner/errors.ts";
import { exchange, type Reply } from "../../hetzner/transport.ts";
import { isRecord } from "../../lib/json.ts";

/** Marks what one run made. It is not a cluster ID, so no manager takes these resources for its own. */
export const RUN_LABEL = "caphz.cluster.x-k8s.io/live-run";
const ACTION_DEADLINE_MS = 5 * 60_000;

export interface Target {
  endpoint: string;
  token: string;
}

export interface Answer {
  status: number;
  code: string | undefined;
  headers: Reply["headers"];
  body: Record<string, unknown>;
}

/** What was seen, in words that do not depend on IDs, addresses or times. */
export interface Observations {
  facts: Map<string, string>;
  /** The replies by request, for comparing their fields. */
  replies: Map<string, unknown>;
}

/** One run's requests to one API. It remembers what they may have created. */
export class Session {
  readonly runID: string;
  readonly seen: Observations = { facts: new Map(), replies: new Map() };
  /** Paths such as /servers/12. */
  readonly created = new Set<string>();
  /** When a create last ended without a clear answer. */
  unclearAtMs = 0;
  readonly #target: Target;
  readonly #stop: AbortSignal;

  constructor(target: Target, runID: string, stop: AbortSignal) {
    this.#target = target;
    this.runID = runID;
    this.#stop = stop;
  }

  /** Sends a request such as "GET /servers". An interruption never cuts one short, as its reply says what to clean up. */
  async send(request: string, body?: object): Promise<Answer> {
    const [method = "", path = ""] = request.split(" ");
    const isCreate = method === "POST" && /^\/\w+$/.test(path);
    const { endpoint, token } = this.#target;
    const reply = await exchange({
      method,
      url: new URL(endpoint.replace(/\/+$/, "") + path),
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json", "user-agent": "caphz-live" },
      body: body && JSON.stringify(body),
      deadlineMs: 30_000,
      signal: new AbortController().signal,
    }).catch((error: unknown) => {
      if (isCreate) this.unclearAtMs = Date.now();
      throw error;
    });
    const parsed = isRecord(reply.body) ? reply.body : {};
    const made = parsed[path.slice(1, -1)];
    if (isCreate && isRecord(made) && typeof made.id === "number") this.created.add(`${path}/${made.id}`);
    else if (isCreate && (reply.status < 400 || reply.status >= 500)) this.unclearAtMs = Date.now();
    const code = reply.status >= 400 ? parseErrorBody(reply.status, parsed).code : undefined;
    return { status: reply.status, code, headers: reply.headers, body: parsed };
  }

  /** Sends a request, and notes how it was answered. */
  async probe(what: string, request: string, body?: object): Promise<Answer> {
    this.#stop.throwIfAborted();
    const answer = await this.send(request, body);
    this.note(what, [answer.status, answer.code].filter(Boolean).join(" "));
    this.seen.replies.set(what, answer.body);
    return answer;
  }

  /** The same for a request that the next steps depend on. Its actions have ended when this returns. */
  async must<Body>(what: string, request: string, body?: object): Promise<Body> {
    return this.finish(what, await this.probe(what, request, body));
  }

  async finish<Body>(what: string, { status, code, body }: Answer): Promise<Body> {
    if (code) throw new Error(`${what}: ${code}: ${redact(parseErrorBody(status, body).message, this.#target.token)}`);
    let running = [body.action, body.actions, body.next_actions].flat().filter(isRecord);
    const deadlineMs = Date.now() + ACTION_DEADLINE_MS;
    for (let delayMs = 50; running.length > 0; delayMs = Math.min(delayMs * 2, 3000)) {
      if (Date.now() > deadlineMs) throw new Error(`${what}: its actions did not end`);
      await sleep(delayMs, undefined, { signal: this.#stop });
      const { actions } = (await this.send(`GET /actions?${running.map(({ id }) => `id=${Number(id)}`).join("&")}`))
        .body;
      const latest = Array.isArray(actions) ? actions.filter(isRecord) : running;
      const failed = latest.find((action) => action.status === "error");
      if (failed) throw new Error(`${what}: the action ${JSON.stringify(failed.command)} failed`);
      running = latest.filter((action) => action.status === "running");
    }
    return body as Body;
  }

  note(what: string, value: unknown): void {
    this.seen.facts.set(what, typeof value === "string" ? value : (JSON.stringify(value) ?? "absent"));
  }

  /** The name of the Cluster of this run, if it makes one. */
  get clusterName(): string {
    return `caphz-live-${this.runID}`;
  }

  /** The fields that every create carries. */
  own(suffix: string): { name: string; labels: Record<string, string> } {
    return { name: `caphz-live-${this.runID}-${suffix}`, labels: { [RUN_LABEL]: this.runID } };
  }
}
