import { expect, test } from "vitest";
import { REMEDIATE_ANNOTATION } from "../shared/objects/index.ts";
import { decide } from "./decide.ts";

const nowMs = Date.parse("2026-12-01T12:00:00Z");
const ago = (seconds) => new Date(nowMs - seconds * 1000).toISOString();
const unhealthy = { type: "HealthCheckSucceeded", status: "False" };
const nodeHealthy = [unhealthy, { type: "NodeHealthy", status: "True" }];
const rebooted = (retryCount, seconds, more) => ({ retryCount, lastRemediated: ago(seconds), ...more });

const server = (reason, seconds = 0) => ({
  conditions: [
    { type: "Ready", status: reason === "Ready" ? "True" : "False", reason, lastTransitionTime: ago(seconds) },
  ],
});

function stepFor({ strategy, status = {}, conditions = [unhealthy], annotations, infra, joined = true }) {
  return decide({
    strategy: { type: "Reboot", retryLimit: 2, timeoutSeconds: 180, cooldownSeconds: 1800, ...strategy },
    status,
    machine: { metadata: { annotations }, status: { nodeRef: joined && { name: "a" }, conditions } },
    infraMachine: { spec: { providerID: "hcloud://1" }, ...infra },
    requestedAtMs: nowMs - 3_600_000,
    nowMs,
  });
}

test.each([
  ["a new request", {}, "reboot"],
  ["a healthy Machine", { conditions: [{ ...unhealthy, status: "True" }] }, "healthy"],
  ["a retry limit of 0", { strategy: { retryLimit: 0 } }, "replace"],
  ["an unknown strategy", { strategy: { type: "Rebuild" } }, "replace"],
  ["a machine that never booted", { infra: { spec: {}, status: server("ServerFailedToStart") } }, "replace"],
  [
    "a machine that an outage keeps from its server",
    { infra: { spec: {}, status: server("APIUnreachable") } },
    "let-start",
  ],
  ["a server that booted after the request", { joined: false, infra: { status: server("Ready", 599) } }, "let-start"],
  ["such a server whose Node never came", { joined: false, infra: { status: server("Ready", 600) } }, "reboot"],
  [
    "a server that went during the wait",
    { status: rebooted(1, 5), infra: { status: { conditions: [{ type: "Ready", reason: "ServerGone" }] } } },
    "replace",
  ],
  ["an incident within the cooldown", { infra: { status: { lastRemediatedAt: ago(1799) } } }, "replace"],
  ["an incident after it", { infra: { status: { lastRemediatedAt: ago(1800) } } }, "reboot"],
  ["a cooldown of 0", { strategy: { cooldownSeconds: 0 }, infra: { status: { lastRemediatedAt: ago(-1) } } }, "reboot"],
  ["a reboot within its timeout", { status: rebooted(1, 179) }, "wait"],
  [
    "a reboot that did not help",
    { status: rebooted(1, 180), infra: { status: { lastRemediatedAt: ago(180) } } },
    "reboot",
  ],
  ["the last such reboot", { status: rebooted(2, 180) }, "replace"],
  [
    "a workload cluster out of reach",
    { status: rebooted(2, 900), conditions: [unhealthy, { type: "NodeHealthy", reason: "ConnectionDown" }] },
    "blind",
  ],
  ["a Node that is back", { status: rebooted(2, 900), conditions: nodeHealthy }, "recover"],
  [
    "a Node that is back and still marked",
    {
      status: rebooted(2, 900, { lastRecovered: ago(99) }),
      conditions: nodeHealthy,
      annotations: { [REMEDIATE_ANNOTATION]: "" },
    },
    "recover",
  ],
  [
    "a health check that has yet to notice it",
    { status: rebooted(2, 900, { lastRecovered: ago(59) }), conditions: nodeHealthy },
    "wait",
  ],
  [
    "a health check that fails for another cause",
    { status: rebooted(2, 900, { lastRecovered: ago(60) }), conditions: nodeHealthy },
    "replace",
  ],
])("%s", (_name, facts, step) => {
  expect(stepFor(facts).do).toBe(step);
});
