import type { Command } from "commander";
import {
  address,
  boolean,
  duration,
  type Flags,
  type FlagValues,
  integer,
  namespaceName,
  oneOf,
  text,
} from "./flags.ts";

/** The flags of any subcommand that runs controllers. */
export const processFlags = {
  kubeconfig: {
    name: "--kubeconfig",
    type: text("file"),
    default: "",
    help: "The cluster to work in. Without it: KUBECONFIG, the Pod's service account, then ~/.kube/config.",
  },
  leaderElect: {
    name: "--leader-elect",
    type: boolean,
    default: "true",
    help: "Run the controllers only while holding a Lease. Turn it off only for a single replica.",
  },
  leaderElectNamespace: {
    name: "--leader-elect-namespace",
    type: namespaceName,
    default: "",
    help: "Where the Lease is. Without it: the namespace of the Pod, or of the kubeconfig's context.",
  },
  leaseDurationMs: {
    name: "--leader-elect-lease-duration",
    type: duration,
    default: "15s",
    help: "How long other replicas wait for a silent leader.",
  },
  renewDeadlineMs: {
    name: "--leader-elect-renew-deadline",
    type: duration,
    default: "10s",
    help: "A leader that cannot renew for this long stops writing and exits.",
  },
  retryPeriodMs: {
    name: "--leader-elect-retry-period",
    type: duration,
    default: "2s",
    help: "The time between attempts to take or renew the Lease.",
  },
  healthAddress: {
    name: "--health-addr",
    aliases: ["--health-probe-bind-address"],
    type: address,
    default: ":9440",
    help: "Serves /healthz and /readyz.",
  },
  metricsAddress: {
    name: "--metrics-bind-addr",
    aliases: ["--metrics-bind-address"],
    type: address,
    default: "localhost:8080",
    help: "Serves /metrics over HTTP to anyone. With --diagnostics-address it is off unless given.",
  },
  diagnosticsAddress: {
    name: "--diagnostics-address",
    type: address,
    default: "",
    help: "Serves /metrics over HTTPS to callers whom Kubernetes authorizes.",
  },
  insecureDiagnostics: {
    name: "--insecure-diagnostics",
    type: boolean,
    default: "false",
    help: "Serve --diagnostics-address over HTTP to anyone.",
  },
  profilerAddress: {
    name: "--profiler-address",
    type: address,
    default: "",
    help: "Serves CPU and memory profiles under /debug/pprof/.",
  },
  logLevel: {
    name: "--log-level",
    type: oneOf(["trace", "debug", "info", "warn", "error"]),
    default: "info",
    help: "The least severe level that is logged.",
  },
  verbosity: {
    name: "--v",
    type: integer(0, 100),
    default: "0",
    help: "Without --log-level, 4 and above mean debug, and 6 and above trace.",
  },
} as const satisfies Flags;

export type ProcessOptions = FlagValues<typeof processFlags>;

/** Applies the rules that span several flags. */
export function settleProcessFlags(command: Command, values: ProcessOptions, given: ReadonlySet<PropertyKey>): void {
  if (values.leaseDurationMs <= values.renewDeadlineMs) {
    command.error("error: --leader-elect-lease-duration must be longer than --leader-elect-renew-deadline.");
  }
  if (values.renewDeadlineMs <= values.retryPeriodMs) {
    command.error("error: --leader-elect-renew-deadline must be longer than --leader-elect-retry-period.");
  }
  if (given.has("diagnosticsAddress") && !given.has("metricsAddress")) values.metricsAddress = undefined;
  if (!given.has("logLevel") && values.verbosity >= 4) values.logLevel = values.verbosity >= 6 ? "trace" : "debug";
}
