// Counts the Hetzner requests of the standalone cloud controller. docs/cloud-controller.md has the method.
import { services } from "../cloud-controller/service/services.ts";
import { conditionOf, nodes } from "../cloud-controller/nodes.ts";
import { type LoggedRequest, startSimulator } from "../simulator/index.ts";
import { startApiServer } from "../test/support/api-server.ts";
import { Cleanup } from "../test/support/cleanup.ts";
import { fastClock } from "../test/support/clock.ts";
import { addNetwork, addServer, installCloudController, registerNode } from "../test/support/cloud-controller.ts";
import { setReady, startInProcessCloudController } from "../test/support/cloud-controller.ts";
import { eventually } from "../test/support/eventually.ts";
import { applyManifests } from "../test/support/manifests.ts";

const NODES = Array.from({ length: 10 }, (_, index) => `node-${index}`);
const SETTLE_MS = 10_000;
/** A whole number of the inventory's rounds, so that two windows compare. */
const WINDOW_MS = 6 * 60_000;

const cleanup = new Cleanup();
const clock = fastClock(10);
cleanup.add(() => clock.stop());
const simulator = await startSimulator({ clock, actionMs: 1000 });
cleanup.add(() => simulator.close());
const project = simulator.addProject();

async function during(work: () => Promise<unknown>): Promise<LoggedRequest[]> {
  const before = project.requests.length;
  await work();
  return project.requests.slice(before);
}

function report(what: string, figure: number, limit: number, requests: LoggedRequest[]): void {
  const routes = Map.groupBy(requests, ({ method, route }) => `${method} ${route}`);
  console.log(`${what}: ${figure} (at most ${limit})`);
  for (const [route, each] of routes) console.log(`  ${String(each.length).padStart(3)} ${route}`);
  if (figure > limit) process.exitCode = 1;
}

try {
  const api = await cleanup.own(startApiServer());
  const { kubeconfig } = await installCloudController(api);
  const network = addNetwork(project);
  for (const [index, name] of NODES.entries()) {
    project.serveMetadata(addServer(project, name, { networks: [network.id] }).id);
    await registerNode(api, name, { podCIDR: `10.244.${index}.0/24` });
  }
  const env = { HCLOUD_TOKEN: project.token, HCLOUD_NETWORK: network.name };
  const settings = { kubeconfig, simulator, env, flags: ["--cluster-cidr=10.244.0.0/16"] };
  const start = (): ReturnType<typeof startInProcessCloudController> =>
    cleanup.own(startInProcessCloudController(settings));
  const settled = (check: () => Promise<boolean>): Promise<void> =>
    eventually(check).then(() => clock.sleep(SETTLE_MS));

  const first = start();
  const startUp = await during(() =>
    settled(async () =>
      (await api.kube.list(nodes)).every(
        (node) => !node.spec.taints?.length && conditionOf(node, "NetworkUnavailable")?.status === "False",
      ),
    ),
  );
  report("Requests to start up and initialise 10 Nodes with their routes", startUp.length, 35, startUp);

  const metadata = { namespace: "default", name: "web" };
  const spec = { type: "LoadBalancer", ports: [80, 443].map((port) => ({ name: `tcp-${port}`, port })) };
  const service = await during(async () => {
    await applyManifests(api, [{ apiVersion: "v1", kind: "Service", metadata, spec }]);
    await settled(async () => Boolean((await api.kube.get(services, metadata))?.status?.loadBalancer?.ingress?.length));
  });
  const [balancer] = project.loadBalancers;
  if (balancer?.services.length !== 2 || balancer.targets.length !== 10)
    throw new Error("The load balancer is incomplete");
  report("Requests for a new Service with 2 ports on 10 Nodes", service.length, 5, service);

  await (await first).stop();
  const restart = await during(() => start().then(() => clock.sleep(3 * SETTLE_MS)));
  report("Writes after a restart", restart.filter(({ method }) => method !== "GET").length, 0, restart);

  const watch = async (notReady: string[]): Promise<LoggedRequest[]> => {
    for (const name of notReady) await setReady(api, name, false);
    return during(() => clock.sleep(WINDOW_MS));
  };
  const [idle, one, all] = [await watch([]), await watch(NODES.slice(0, 1)), await watch(NODES)];
  const added = Math.max(0, Math.round((all.length - one.length) / (NODES.length - 1)));
  report("Requests added per further Node that is not Ready", added, 0, []);
  console.log(
    `  in 6 minutes: ${idle.length} with all Ready, ${one.length} with one not Ready, ${all.length} with ten`,
  );
} finally {
  await cleanup.run();
}
