import { parseRange } from "../../lib/ip-range.ts";
import { boolean, duration, type Flags, type FlagType, integer, listOf, oneOf, refuse, text } from "../shared/flags.ts";
import { processFlags } from "../shared/process-flags.ts";

/** Each controller with the names that `--controllers` knows it by. */
const CONTROLLER_NAMES = {
  node: ["cloud-node", "cloud-node-controller"],
  nodeLifecycle: ["cloud-node-lifecycle", "cloud-node-lifecycle-controller"],
  service: ["service", "service-lb-controller"],
  route: ["route", "node-route-controller"],
  nodeIPAM: ["nodeipam", "node-ipam-controller"],
  csrApproval: ["csr-approval", "csr-approval-controller"],
};

/** The first mention wins. `*` leaves out node IPAM, as Hetzner's manifests pass `--allocate-node-cidrs` to no effect. */
export function isSelected(controller: keyof typeof CONTROLLER_NAMES, selection: readonly string[]): boolean {
  const mention = selection.find((item) => CONTROLLER_NAMES[controller].includes(item.replace(/^-/, "")));
  if (mention) return !mention.startsWith("-");
  return controller !== "nodeIPAM" && (selection.length === 0 || selection.includes("*"));
}

const shortNames = Object.values(CONTROLLER_NAMES).map(([name]) => name);
const controllerName: FlagType<string> = {
  placeholder: "<name>",
  parse: (value) =>
    value === "*" || Object.values(CONTROLLER_NAMES).flat().includes(value.replace(/^-/, ""))
      ? value
      : refuse(`Use *, or ${shortNames.join(", ")}, each with a - in front to turn it off.`),
};

const cidrs = listOf<string>({
  placeholder: "<cidr>",
  parse: (value) => (parseRange(value) ? value : refuse("Use a CIDR such as 10.244.0.0/16, or two with a comma.")),
});

export const cloudControllerFlags = {
  ...processFlags,
  leaderElectNamespace: {
    ...processFlags.leaderElectNamespace,
    aliases: ["--leader-elect-resource-namespace"],
    default: "kube-system",
    help: "Where the Lease is.",
  },
  leaseName: {
    name: "--leader-elect-resource-name",
    type: { placeholder: "<name>", parse: String },
    default: "cloud-controller-manager",
    help: "The name of the Lease.",
  },
  // A Pod on the host's network must not take a port that its old manifest did not.
  healthAddress: { ...processFlags.healthAddress, default: "" },
  metricsAddress: {
    ...processFlags.metricsAddress,
    default: "",
    help: "Serves /metrics over HTTP to anyone. Without it: HCLOUD_METRICS_ADDRESS.",
  },
  controllers: {
    name: "--controllers",
    type: listOf(controllerName),
    default: "",
    help: `Which of ${shortNames.join(", ")} run. *, the default, is all but nodeipam, and -name turns one off.`,
  },
  clusterName: {
    name: "--cluster-name",
    type: text("name"),
    default: "kubernetes",
    help: "The cluster's name. Ownership does not depend on it.",
  },
  zoneLabel: {
    name: "--zone-label",
    type: oneOf(["Datacenter", "Location", "None"]),
    default: "Datacenter",
    help: "What topology.kubernetes.io/zone holds on new Nodes: fsn1-dc14, fsn1, or nothing.",
  },
  refreshMs: {
    name: "--node-status-update-frequency",
    type: duration,
    default: "5m",
    help: "How often each Node's addresses are compared with its server's.",
  },
  configureRoutes: {
    name: "--configure-cloud-routes",
    type: boolean,
    default: "true",
    help: "Route Pod ranges, when HCLOUD_NETWORK and --cluster-cidr are set.",
  },
  podCIDRs: { name: "--cluster-cidr", type: cidrs, default: "", help: "The cluster's Pod ranges." },
  allocateNodeCIDRs: {
    name: "--allocate-node-cidrs",
    type: boolean,
    default: "false",
    help: "Give Nodes their Pod ranges. It acts only when --controllers names nodeipam.",
  },
  serviceCIDRs: {
    name: "--service-cluster-ip-range",
    type: cidrs,
    default: "",
    help: "Ranges that no Node's Pod range may overlap.",
  },
  maskSize: {
    name: "--node-cidr-mask-size",
    type: integer(0, 128),
    default: "0",
    help: "The prefix length of a Node's Pod range, in a cluster of one address family. 0 is the family's default.",
  },
  ipv4MaskSize: {
    name: "--node-cidr-mask-size-ipv4",
    type: integer(1, 32),
    default: "24",
    help: "The prefix length of a Node's IPv4 Pod range.",
  },
  ipv6MaskSize: {
    name: "--node-cidr-mask-size-ipv6",
    type: integer(1, 128),
    default: "64",
    help: "The prefix length of a Node's IPv6 Pod range.",
  },
  disableCSRApproval: {
    name: "--disable-csr-approval",
    type: boolean,
    default: "false",
    help: "Approve no kubelet serving certificates.",
  },
} as const satisfies Flags;

/** Flags of Kubernetes' cloud controller managers that mean nothing here. They are accepted so that an existing Deployment starts. */
export const ignoredCloudControllerFlags = [
  "--allow-untagged-cloud [bool]",
  "--authentication-kubeconfig <file>",
  "--authentication-skip-lookup [bool]",
  "--authorization-always-allow-paths <list>",
  "--authorization-kubeconfig <file>",
  "--bind-address <ip>",
  "--cidr-allocator-type <type>",
  "--cloud-config <file>",
  "--cloud-provider <name>",
  "--concurrent-node-syncs <number>",
  "--concurrent-service-syncs <number>",
  "--contention-profiling [bool]",
  "--controller-start-interval <duration>",
  "--feature-gates <list>",
  "--kube-api-burst <number>",
  "--kube-api-content-type <type>",
  "--kube-api-qps <number>",
  "--leader-elect-resource-lock <type>",
  "--logging-format <format>",
  "--min-resync-period <duration>",
  "--node-monitor-period <duration>",
  "--profiling [bool]",
  "--route-reconciliation-period <duration>",
  "--secure-port <number>",
  "--tls-cipher-suites <list>",
  "--tls-min-version <version>",
  "--use-service-account-credentials [bool]",
  "--webhook-secure-port <number>",
];
