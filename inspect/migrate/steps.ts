/** The commands of the swap, in both directions. */
import { GROUP, PLURALS, RELEASE_ANNOTATION } from "../../api/names.ts";
import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { hasCaphFinalizer } from "../../controllers/caph/index.ts";
import { clusterKeyOf, isManagedElsewhere } from "../../controllers/shared/objects/index.ts";
import { keyOf, type KubeObject } from "../../runtime/index.ts";
import { isPausedIn, type Management, SHARED_KINDS } from "./objects.ts";
import type { Step } from "./report.ts";

/** The commands reach the cluster that the rehearsal read. */
export interface Target {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  /** Of caphz. */
  readonly version: string;
}

interface Tools {
  readonly kubectl: string;
  readonly clusterctl: (command: string) => string;
}

const CAPH_VERSION = "v1.1.8";
const CRDS = SHARED_KINDS.map((kind) => `${PLURALS[kind]}.${GROUP}`);
const WAIT = "--timeout=30m";

function word(text: string): string {
  return /^[\w./:@=-]+$/.test(text) ? text : `'${text.replaceAll("'", String.raw`'\''`)}'`;
}

function toolsFor({ kubeconfig, context }: Target): Tools {
  const flag = (name: string, value: string | undefined): string => (value ? ` --${name} ${word(value)}` : "");
  const file = flag("kubeconfig", kubeconfig);
  return {
    kubectl: `kubectl${file}${flag("context", context)}`,
    clusterctl: (command) => `clusterctl ${command}${file}${flag("kubeconfig-context", context)}`,
  };
}

function named(kind: string, { metadata }: KubeObject): string {
  return `-n ${word(metadata.namespace ?? "")} ${kind} ${word(metadata.name)}`;
}

/** Those that are paused already are the user's to resume. */
function setPaused({ clusters = [], hetznerClusters }: Management, { kubectl }: Tools, paused: boolean): Step {
  const keys = new Set(hetznerClusters.map(clusterKeyOf));
  const patch = word(JSON.stringify({ spec: { paused } }));
  const commands = clusters
    .filter((cluster) => keys.has(keyOf(cluster)) && !cluster.spec?.paused)
    .map((cluster) => `${kubectl} patch ${named("clusters.cluster.x-k8s.io", cluster)} --type merge -p ${patch}`);
  return { title: paused ? "Pause the clusters." : "Resume the clusters.", commands };
}

function removeProvider({ installation: { provider } }: Management, tools: Tools, name: string): Step {
  return provider
    ? {
        title: `Remove ${name}. The Operator keeps the CRDs. If Git or Helm keeps the provider, stop that first.`,
        commands: [`${tools.kubectl} delete ${named("infrastructureprovider", provider)}`],
      }
    : {
        title: `Remove ${name}. Never add --include-crd: it deletes every cluster.`,
        commands: [tools.clusterctl("delete --infrastructure hetzner")],
      };
}

/** Left running, it watches each kind at the version that it saw first, and can miss the deletion of a machine. */
function restartClusterApi({ kubectl }: Tools): Step {
  const deployment = `${kubectl} get deployments -A -l cluster.x-k8s.io/provider=cluster-api -o json`;
  return {
    title: "Restart Cluster API, so that it watches the API version that is now in use.",
    commands: [`${deployment} | ${kubectl} rollout restart -f -`],
  };
}

function throughOperator({ kubectl }: Tools, namespace: string, spec: object): string[] {
  const metadata = { name: "hetzner", namespace };
  const provider = { apiVersion: "operator.cluster.x-k8s.io/v1alpha2", kind: "InfrastructureProvider", metadata, spec };
  return [
    `echo ${word(JSON.stringify(provider))} | ${kubectl} create -f -`,
    `${kubectl} wait ${named("infrastructureprovider", provider)} --for=condition=Ready ${WAIT}`,
  ];
}

function installCaphz({ installation }: Management, tools: Tools, version: string): Step {
  const { kubectl } = tools;
  const title = "Install caphz over CAPH's CRDs, from what `npm run release` has written.";
  if (!installation.provider) {
    const init = `init --config clusterctl.yaml --infrastructure hetzner:${version} --wait-providers`;
    return { title, commands: [tools.clusterctl(init)] };
  }
  const folder = `out/infrastructure-hetzner/${version}`;
  const files = `--from-file=components=${folder}/infrastructure-components.yaml --from-file=metadata=${folder}/metadata.yaml`;
  const fetchConfig = { selector: { matchLabels: { "provider-components": "caphz" } } };
  const commands = [
    `${kubectl} create namespace caphz-system`,
    `${kubectl} create -n caphz-system configmap ${version} ${files}`,
    `${kubectl} label -n caphz-system configmap ${version} provider-components=caphz`,
    ...throughOperator(tools, "caphz-system", { version, fetchConfig }),
  ];
  return { title, commands };
}

function waitFor(condition: string, { kubectl }: Tools, cluster: HetznerCluster): string {
  return `${kubectl} wait ${named("hetznercluster", cluster)} --for=condition=${condition} ${WAIT}`;
}

export function stepsToCaphz(management: Management, target: Target): Step[] {
  const tools = toolsFor(target);
  const awaited = management.hetznerClusters.filter(
    (cluster) => hasCaphFinalizer(cluster) && !isManagedElsewhere(cluster) && !isPausedIn(management, cluster),
  );
  const kinds = CRDS.join(",");
  return [
    {
      title: "Keep a copy of CAPH's objects.",
      commands: [`${tools.kubectl} get ${kinds} -A -o yaml > caph-objects.yaml`],
    },
    setPaused(management, tools, true),
    removeProvider(management, tools, "CAPH"),
    installCaphz(management, tools, `v${target.version}`),
    restartClusterApi(tools),
    setPaused(management, tools, false),
    { title: "Wait for the adoption.", commands: awaited.map((cluster) => waitFor("Adopted", tools, cluster)) },
  ].filter(({ commands }) => commands.length > 0);
}

function storeAtV1beta1({ stored }: Management, { kubectl }: Tools): Step {
  const crds = CRDS.join(" ");
  const storage = [
    { op: "test", path: "/spec/versions/0/name", value: "v1beta1" },
    { op: "replace", path: "/spec/versions/0/storage", value: true },
    { op: "replace", path: "/spec/versions/1/storage", value: false },
  ];
  const versions = word(JSON.stringify({ status: { storedVersions: ["v1beta1"] } }));
  const rewrite = `${kubectl} get ${CRDS.join(",")} -A -o json | ${kubectl} patch -f - --type merge -p '{}'`;
  const commands = [
    `${kubectl} annotate --overwrite crd ${crds} ${RELEASE_ANNOTATION}=true`,
    `${kubectl} label crd ${crds} cluster.x-k8s.io/v1beta2-`,
    `${kubectl} patch crd ${crds} --type json -p ${word(JSON.stringify(storage))}`,
    // Each API server takes a moment to store at the new version.
    "sleep 5",
    ...(stored.length > 0 ? [rewrite] : []),
    `${kubectl} patch crd ${crds} --subresource status --type merge -p ${versions}`,
  ];
  return { title: "Store every object at v1beta1, while caphz still converts. Stop at any error.", commands };
}

export function stepsToCaph(management: Management, target: Target): Step[] {
  const tools = toolsFor(target);
  const { kubectl } = tools;
  const { hetznerClusters, hcloudMachines, installation } = management;
  const annotate = (change: string): string[] =>
    hetznerClusters.map((cluster) => `${kubectl} annotate --overwrite ${named("hetznercluster", cluster)} ${change}`);
  const waits = hetznerClusters.flatMap((cluster) =>
    isManagedElsewhere(cluster)
      ? hcloudMachines
          .filter((machine) => clusterKeyOf(machine) === clusterKeyOf(cluster))
          .map((machine) => `${kubectl} wait ${named("hcloudmachine", machine)} --for=condition=Released ${WAIT}`)
      : [waitFor("Released", tools, cluster)],
  );
  const init = `init --infrastructure hetzner:${CAPH_VERSION} --wait-providers`;
  return [
    {
      title: "Have caphz restore CAPH's finalizers and take its own labels off.",
      commands: [...annotate(`${RELEASE_ANNOTATION}=true`), ...waits],
    },
    setPaused(management, tools, true),
    storeAtV1beta1(management, tools),
    removeProvider(management, tools, "caphz"),
    {
      title: "Install CAPH. clusterctl's own configuration must not name caphz as the provider hetzner.",
      commands: installation.provider
        ? throughOperator(tools, "caph-system", { version: CAPH_VERSION })
        : [tools.clusterctl(init)],
    },
    {
      title: "Have kubectl forget v1beta2, and remove the marks of the hand-over.",
      commands: [
        `${kubectl} api-resources --api-group ${GROUP}`,
        ...annotate(`${RELEASE_ANNOTATION}-`),
        `${kubectl} annotate crd ${CRDS.join(" ")} ${RELEASE_ANNOTATION}-`,
      ],
    },
    restartClusterApi(tools),
    setPaused(management, tools, false),
  ].filter(({ commands }) => commands.length > 0);
}
