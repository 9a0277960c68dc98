import { createHash } from "node:crypto";
import type { Clock } from "../lib/clock.ts";
import { type Handler, notFound, type Reply } from "./http-server.ts";
import type { KubeClient } from "./kube-client.ts";
import type { Registry } from "./metrics.ts";
import { RecentMap } from "../lib/recent-map.ts";

interface ReviewStatus {
  authenticated?: boolean;
  user?: { username?: string; uid?: string; groups?: string[]; extra?: Record<string, string[]> };
  allowed?: boolean;
}

type Reviewer = Pick<KubeClient, "request">;

const path = "/metrics";
const verdictLifetimeMs = 60_000;
const maxReviewsAtOnce = 8;
const unauthorized: Reply = { status: 401, body: "Send a Kubernetes bearer token.\n" };
const forbidden: Reply = { status: 403, body: `Grant this user "get" on the non-resource URL ${path}.\n` };
const busy: Reply = { status: 429, body: "Too many tokens are being checked. Try again.\n" };

export function metricsHandler(registry: Registry): Handler {
  return async ({ pathname }) =>
    pathname === path ? { status: 200, body: await registry.metrics(), contentType: registry.contentType } : notFound;
}

/** Serves metrics to those whom the API server knows and allows to get `/metrics`. The client must have no write fence. */
export function authorizedMetricsHandler(registry: Registry, kube: Reviewer, clock: Clock): Handler {
  const handler = metricsHandler(registry);
  const verdicts = new RecentMap<string, { refusal: Promise<Reply | undefined>; expiresAt: number }>(256);
  let reviewing = 0;
  return async (url, request) => {
    const token = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? "")?.[1];
    if (!token) return unauthorized;
    const id = createHash("sha256").update(token).digest("base64");
    let verdict = verdicts.get(id);
    if (!verdict || verdict.expiresAt <= clock.now()) {
      // Strangers must not be able to flood the API server through us.
      if (reviewing >= maxReviewsAtOnce) return busy;
      reviewing++;
      verdict = { refusal: review(kube, token).finally(() => reviewing--), expiresAt: clock.now() + verdictLifetimeMs };
      verdicts.set(id, verdict);
      verdict.refusal.catch(() => verdicts.delete(id));
    }
    return (await verdict.refusal) ?? handler(url, request);
  };
}

async function review(kube: Reviewer, token: string): Promise<Reply | undefined> {
  const ask = async (group: string, kind: string, spec: object): Promise<ReviewStatus> => {
    const apiVersion = `${group}.k8s.io/v1`;
    const request = { path: `/apis/${apiVersion}/${kind.toLowerCase()}s`, body: { apiVersion, kind, spec } };
    const reply = await kube.request({ ...request, method: "POST", deadlineMs: 10_000 });
    return (reply as { status?: ReviewStatus }).status ?? {};
  };
  const { authenticated, user } = await ask("authentication", "TokenReview", { token });
  if (!authenticated || !user) return unauthorized;
  const { username, uid, groups, extra } = user;
  const spec = { user: username, uid, groups, extra, nonResourceAttributes: { path, verb: "get" } };
  return (await ask("authorization", "SubjectAccessReview", spec)).allowed ? undefined : forbidden;
}
