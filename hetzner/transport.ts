import http from "node:http";
import https from "node:https";
import { agentFor } from "../lib/http-agent.ts";
import { HetznerError } from "./errors.ts";

export interface Exchange {
  method: string;
  url: URL;
  headers: Record<string, string>;
  body?: string | undefined;
  deadlineMs: number;
  signal: AbortSignal;
}

export interface Reply {
  status: number;
  headers: http.IncomingHttpHeaders;
  /** The parsed JSON, or undefined when the body is empty or something else. */
  body: unknown;
}

export const LARGEST_REPLY_BYTES = 16 * 1024 * 1024;
// Idle connections close before a server would close them, as a create sent into that race has an unknown outcome.
const POOL = { keepAlive: true, timeout: 4000 };
const agents = new Map<string, http.Agent>();

/** One HTTP exchange. It never repeats a request and never follows a redirect. */
export function exchange({ method, url, headers, body, deadlineMs, signal }: Exchange): Promise<Reply> {
  const secure = url.protocol === "https:";
  return new Promise<Reply>((resolve, reject) => {
    const agent = agents.get(url.origin) ?? agentFor(url, POOL);
    agents.set(url.origin, agent);
    const request = (secure ? https : http).request(url, { method, headers, agent });
    const abort = (): void => fail("the request was cancelled");
    const deadline = setTimeout(() => fail("no reply in time"), deadlineMs);
    const finish = (): void => {
      clearTimeout(deadline);
      signal.removeEventListener("abort", abort);
    };
    const fail = (why: string, cause?: unknown): void => {
      finish();
      request.destroy();
      reject(new HetznerError("connection_lost", `Hetzner could not be reached: ${why}.`, { unclear: true, cause }));
    };
    const broken = (error: NodeJS.ErrnoException): void => fail(error.code ?? "connection error", error);
    signal.addEventListener("abort", abort);
    request.on("error", broken).on("response", (response) => {
      const chunks: Buffer[] = [];
      let bytes = 0;
      response.on("error", broken).on("data", (chunk: Buffer) => {
        bytes += chunk.length;
        if (bytes > LARGEST_REPLY_BYTES) fail("the reply is too large");
        else chunks.push(chunk);
      });
      response.on("end", () => {
        finish();
        resolve({ status: response.statusCode ?? 0, headers: response.headers, body: parse(Buffer.concat(chunks)) });
      });
    });
    if (signal.aborted) abort();
    else request.end(body);
  });
}

function parse(bytes: Buffer): unknown {
  try {
    return JSON.parse(bytes.toString("utf8"));
  } catch {
    return undefined;
  }
}
