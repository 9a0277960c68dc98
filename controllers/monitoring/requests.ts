import type { RequestReport } from "../../hetzner/client.ts";
import type { HetznerError } from "../../hetzner/errors.ts";
import { refusalKind } from "../../hetzner/stock.ts";
import { Counter, perRegistry, type Registry } from "../../runtime/index.ts";

const requestsMetric = perRegistry(
  (registers) =>
    new Counter({
      name: "caphz_hetzner_requests_total",
      help: "Requests to the Hetzner Cloud API.",
      labelNames: ["method", "route", "result"],
      registers,
    }),
);

/** One of a fixed few words, as Hetzner may add error codes at any time. */
export function resultOf(error: HetznerError | undefined): string {
  if (!error) return "success";
  if (error.status === undefined) return "no_reply";
  if (error.status >= 500) return "server_error";
  const refusal = refusalKind(error);
  if (refusal === "sold-out") return "sold_out";
  if (refusal === "quota") return "quota_exceeded";
  const byStatus: Record<number, string> = {
    401: "unauthorized",
    404: "not_found",
    409: "conflict",
    429: "rate_limited",
  };
  return error.code === "locked" ? "conflict" : (byStatus[error.status] ?? "refused");
}

/** For the `onRequest` option of a project client. */
export function countRequests(registry: Registry): (report: RequestReport) => void {
  const requests = requestsMetric(registry);
  return ({ method, route, error }) => requests.inc({ method, route, result: resultOf(error) });
}
