// What a build shows to its users. Every build plays the same scene, and what it does there is written down as lines.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { sampleCluster } from "../check.ts";
import type { Cleanup } from "../cleanup.ts";
import { hetznerEnvironment } from "../manager-process.ts";
import { freePort } from "../ports.ts";
import { startProcess } from "../process.ts";
import { configMaps, nodes } from "../resources.ts";
import { CaphCluster } from "../scenario/caph.ts";
import { TestCluster } from "../scenario/cluster.ts";
import type { Build } from "./builds.ts";
import { fieldsOf, Probe, runCaphz } from "./command-line.ts";
import { buildFleet, type Fleet, resourcesIn } from "./fleet.ts";
import { crdsOf, storedObjects } from "./objects.ts";
import { addPlace, install, prepareFor, type Site, startSite } from "./site.ts";

/** Lines that mean the same in every build, so that two builds compare as sets. */
export interface Surface {
  commands: string[];
  flags: string[];
  variables: string[];
  outputFields: string[];
  labels: string[];
  conditionTypes: string[];
  metrics: string[];
  /** Two builds that lead under different Leases would both act during a rolling upgrade. */
  leases: string[];
}

const leases = { ...configMaps, group: "coordination.k8s.io", kind: "Lease", plural: "leases" };
/** On a busy machine a leader must not lose its Lease half way. */
const PATIENT_LEASE = ["--leader-elect-lease-duration=3m", "--leader-elect-renew-deadline=2m"];
/** Has a finding on one field, and is still whole enough to be priced. */
const CHECKED_CLUSTER = sampleCluster.replace("name: laptop", "name: lost-laptop");

async function metricsAt(url: string, command: string): Promise<string[]> {
  const text = await (await fetch(url)).text();
  const types = [...text.matchAll(/^# TYPE (\S+) (\S+)$/gm)].map(([, name, type]) => `${name} is a ${type}`);
  // Which series exist depends on timing, but for our own metrics the scene decides it.
  const labels = [...text.matchAll(/^(caphz_\w+)\{(.*)\} /gm)].flatMap(([, name, pairs = ""]) =>
    [...pairs.matchAll(/(\w+)="/g)].map(([, label]) => `${name} has the label ${label}`),
  );
  return [...types, ...labels].map((line) => `${command}: ${line}`);
}

/** Label keys by kind of resource, and the values of those that users select by. */
function labelsInCloud({ project }: Fleet): string[] {
  return Object.entries(resourcesIn(project)).flatMap(([kind, resources]) =>
    resources.flatMap(({ labels }) =>
      Object.entries(labels).map(([key, value]) =>
        /\/(role|owner-kind|namespace|cluster)$/.test(key) ? `${kind} ${key}=${value}` : `${kind} ${key}`,
      ),
    ),
  );
}

async function seenOnObjects({ api }: Site, build: Build): Promise<Pick<Surface, "labels" | "conditionTypes">> {
  type Conditions = { conditions?: { type: string }[] };
  const all = await storedObjects(api, crdsOf(build));
  const stored = all.filter(({ object }) => object.metadata.namespace !== "unadopted");
  const conditionTypes = stored.flatMap(({ resource, object }) => {
    const status = (object.status ?? {}) as Conditions & { v1beta2?: Conditions };
    const lists = Object.entries({ status, "status.v1beta2": status.v1beta2 });
    return lists.flatMap(([path, holder]) =>
      (holder?.conditions ?? []).map(({ type }) => `${resource.kind} ${resource.version} ${path}: ${type}`),
    );
  });
  const labelled = [...stored, ...(await api.kube.list(nodes)).map((object) => ({ resource: nodes, object }))];
  const labels = labelled.flatMap(({ resource, object }) =>
    Object.keys(object.metadata.labels ?? {}).map((key) => `${resource.kind} ${key}`),
  );
  return { labels, conditionTypes };
}

/** For `migrate`: a cluster of CAPH's, and one whose token is missing. The manager does not watch their namespace. */
async function addUnadopted(site: Site): Promise<void> {
  const place = await addPlace(site, "unadopted");
  await (await CaphCluster.leftBehind(place)).caphMachine("control", { controlPlane: true });
  const spec = { hetznerSecretRef: { name: "missing", key: { hcloudToken: "hcloud" } } };
  await TestCluster.create(place.kube, place.namespace, { name: "unreadable", spec });
}

async function inspect(site: Site, build: Build, fleet: Fleet): Promise<Pick<Surface, "outputFields" | "variables">> {
  const env = {
    ...hetznerEnvironment(site.simulator),
    KUBECONFIG: site.api.kubeconfig,
    HCLOUD_TOKEN: fleet.project.token,
  };
  const lines = ["check -", "explain -n fleet borrowing", "inventory -n fleet", "migrate", "migrate --back"];
  const found = { outputFields: [] as string[], variables: [] as string[] };
  for (const line of lines) {
    const args = [...line.split(" "), "-o", "json"];
    const { stdout, probe } = await runCaphz(build, args, { env, input: CHECKED_CLUSTER });
    found.outputFields.push(...fieldsOf(JSON.parse(stdout)).map((field) => `${line}: ${field}`));
    found.variables.push(...probe.found("variable").map((name) => `${line}: ${name}`));
  }
  return found;
}

/** It gets a project of its own, and starts last, as it takes the scene's Nodes and Services for its own. */
async function runStandalone(site: Site, build: Build): Promise<Pick<Surface, "metrics" | "variables">> {
  const { api, simulator, cleanup } = site;
  const [command, probe, address] = ["cloud-controller-manager", new Probe(), `127.0.0.1:${await freePort()}`];
  const project = simulator.addProject();
  const env = {
    ...hetznerEnvironment(simulator),
    ...probe.env,
    KUBECONFIG: api.kubeconfig,
    HCLOUD_TOKEN: project.token,
    HCLOUD_METRICS_ADDRESS: address,
  };
  const running = await cleanup.own(
    startProcess(process.execPath, [build.program, command, ...PATIENT_LEASE], { name: command, env }),
  );
  // By the time that it asks for load balancers, all of its controllers have started.
  await running.waitUntil(() => project.requests.some(({ route }) => route === "/load_balancers"), 60_000);
  const metrics = await metricsAt(`http://${address}/metrics`, command);
  return { metrics, variables: probe.found("variable").map((name) => `${command}: ${name}`) };
}

export async function surfaceOf(build: Build, cleanup: Cleanup): Promise<Surface> {
  const site = await startSite(cleanup);
  const probe = new Probe();
  const manager = await install(site, await prepareFor(site, build), {
    flags: ["--namespace=fleet", ...PATIENT_LEASE],
    env: probe.env,
  });
  const [fleet, help] = await Promise.all([buildFleet(site), runCaphz(build, ["--help"]), addUnadopted(site)]);
  const onObjects = await seenOnObjects(site, build);
  const labels = [...labelsInCloud(fleet), ...onObjects.labels];
  const inspected = await inspect(site, build, fleet);
  const metrics = await metricsAt(manager.metricsUrl, "manager");
  await manager.stop();
  const standalone = await runStandalone(site, build);
  const held = (await site.api.kube.list(leases)).filter(({ metadata }) => !metadata.name.startsWith("apiserver-"));
  return {
    commands: help.probe.found("command"),
    flags: help.probe.found("flag"),
    variables: [
      ...probe.found("variable").map((name) => `manager: ${name}`),
      ...inspected.variables,
      ...standalone.variables,
    ],
    outputFields: inspected.outputFields,
    labels,
    conditionTypes: onObjects.conditionTypes,
    metrics: [...metrics, ...standalone.metrics],
    leases: held.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`),
  };
}

/** The condition types in the table of a build's manual, which has those too that only some trouble brings out. */
export function documentedConditionTypes({ folder }: Build): string[] {
  const [introduction = ""] = readFileSync(join(folder, "docs/conditions.md"), "utf8").split(/^## /m);
  const firstCells = introduction.match(/^\| `[^|]*/gm) ?? [];
  return firstCells.flatMap((cell) => cell.match(/\w+/g) ?? []);
}

export function bundleText({ folder }: Build): string {
  const files = readdirSync(join(folder, "dist")).filter((name) => name.endsWith(".js"));
  // The bundler breaks long lines, even inside a string.
  return files.map((name) => readFileSync(join(folder, "dist", name), "utf8").replaceAll("\\\n", "")).join("\n");
}
