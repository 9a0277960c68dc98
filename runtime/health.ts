import { type Handler, notFound } from "./http-server.ts";

export type HealthChecks = Record<string, () => boolean>;

/** Serves `/healthz` and `/readyz` as Kubernetes components do: with `/<check>`, `?verbose` and `?exclude=<check>`. */
export function healthHandler(probes: { healthz: HealthChecks; readyz: HealthChecks }): Handler {
  return ({ pathname, searchParams }) => {
    const [, probe, only] = pathname.split("/");
    if (probe !== "healthz" && probe !== "readyz") return notFound;
    if (only && !Object.hasOwn(probes[probe], only)) return notFound;
    const results = Object.entries(probes[probe])
      .filter(([name]) => (only ? name === only : !searchParams.getAll("exclude").includes(name)))
      .map(([name, check]) => ({ name, passed: check() }));
    const healthy = results.every(({ passed }) => passed);
    if (healthy && !searchParams.has("verbose")) return { status: 200, body: "ok" };
    const lines = results.map(({ name, passed }) => (passed ? `[+]${name} ok\n` : `[-]${name} failed\n`));
    return { status: healthy ? 200 : 500, body: `${lines.join("")}${probe} check ${healthy ? "passed" : "failed"}\n` };
  };
}
