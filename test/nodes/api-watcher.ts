import { readFileSync } from "node:fs";
import { get } from "node:https";
import { parseUntrustedKubeconfig } from "../../runtime/index.ts";
import { repeat } from "../support/repeat.ts";

export interface Availability {
  /** Between two good answers. */
  longestGapMs: number;
  sent: number;
  /** The status or error code of each request that failed. */
  failures: string[];
}

/** A client that reads an object again and again, each time on a new connection and without a retry. */
export async function watchApi(kubeconfig: string, intervalMs: number): Promise<{ stop(): Promise<Availability> }> {
  const connection = parseUntrustedKubeconfig(readFileSync(kubeconfig, "utf8"));
  const [url, { tls }] = [new URL("/api/v1/namespaces/default", connection.server), await connection.credentials()];
  const seen: Availability = { longestGapMs: 0, sent: 0, failures: [] };
  let answeredMs = Date.now();
  const endGap = (): void => {
    seen.longestGapMs = Math.max(seen.longestGapMs, Date.now() - answeredMs);
    answeredMs = Date.now();
  };
  const asking = repeat(intervalMs, () => {
    seen.sent++;
    get(url, { ...tls, agent: false, signal: AbortSignal.timeout(5000) }, (reply) => {
      if (reply.resume().statusCode === 200) endGap();
      else seen.failures.push(String(reply.statusCode));
    }).on("error", (error: NodeJS.ErrnoException) => seen.failures.push(error.code ?? error.name));
  });
  return {
    async stop() {
      await asking.stop();
      endGap();
      return seen;
    },
  };
}
