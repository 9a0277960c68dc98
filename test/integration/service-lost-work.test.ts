/** Creates whose outcome is unknown, and Services that a restore of etcd has lost. */
import { expect } from "vitest";
import { services } from "../../cloud-controller/service/services.ts";
import { eventually } from "../support/fixtures.ts";
import { managed, test } from "../support/service-cluster.ts";

// A late create must land within the time that the controller waits for it, even on a busy machine.
test.override({ clockSpeed: 3 });

test.concurrent.for([
  { route: "POST /load_balancers", annotations: {} },
  { route: "POST /certificates", annotations: managed() },
])(
  "$route leaves nothing when it lands after its Service's deletion and a restart",
  async ({ route, annotations }, { cluster, project, kube }) => {
    await cluster.addNode();
    await cluster.start({ hosted: {} });
    const held = project.faults.hold(route, { beforeEffect: true });
    await cluster.addService("web", annotations);
    await held.reached;
    await cluster.stop();
    await kube.delete(services, { namespace: cluster.namespace, name: "web" });
    await cluster.start({ hosted: {} });
    await eventually(async () => (await cluster.reconciles()) >= 2);
    await cluster.idle();
    expect(await cluster.service("web")).toBeDefined();

    held.clear();
    await eventually(() =>
      project.writes().some((each) => `${each.method} ${each.route}` === route && each.status === 201),
    );
    await eventually(async () => expect(await cluster.service("web")).toBeUndefined());
    expect([...project.loadBalancers, ...project.certificates]).toEqual([]);
  },
);

test.concurrent("a create that lands after the finalizer has gone is deleted when it is listed", async ({
  cluster,
  project,
}) => {
  await cluster.addNode();
  await cluster.start({ hosted: {} });
  const held = project.faults.hold("POST /load_balancers", { beforeEffect: true });
  await cluster.addService("web");
  await held.reached;
  await cluster.stop();
  const removed = cluster.remove("web");
  await eventually(async () => expect((await cluster.service("web")).metadata.deletionTimestamp).toBeDefined());
  const running = await cluster.start({ hosted: {} });
  await removed;
  await cluster.idle();

  held.clear();
  await eventually(() => expect(project.loadBalancers).toHaveLength(1));
  await running.loadBalancers.load({ priority: "background", lane: "", signal: new AbortController().signal }, 0);
  await eventually(() => expect(project.loadBalancers).toEqual([]));
});

test.concurrent("creates that answer 504 after taking effect count against maxLoadBalancers", async ({
  cluster,
  project,
}) => {
  await cluster.addNode();
  await cluster.start({ hosted: { maxLoadBalancers: 1 } });
  project.faults.gatewayTimeout("POST /load_balancers", { times: 3 });
  const names = ["a", "b", "c", "d"];
  await Promise.all(names.map((name) => cluster.addService(name)));
  await eventually(async () =>
    expect((await Promise.all(names.map((name) => cluster.ingress(name)))).flat()).not.toEqual([]),
  );
  await cluster.idle();

  expect(project.loadBalancers).toHaveLength(1);
  const limited = Object.values(await cluster.allWarnings()).filter((each) =>
    /LoadBalancerLimitReached/.test(each.join()),
  );
  expect(limited).toHaveLength(3);
});

test.concurrent.for([false, true])(
  "a restore of etcd deletes nothing, and each Service has its address back (restart: %s)",
  async (restarts, { cluster, project }) => {
    await cluster.addNode();
    await cluster.start({ hosted: {} });
    const secure = { ...managed(), "http-managed-certificate-name": "site" };
    await cluster.addService("lost", secure);
    for (const name of ["older", "retyped"]) await cluster.addService(name);
    await eventually(() =>
      expect(project.loadBalancers.filter(({ services: ports }) => ports.length > 0)).toHaveLength(3),
    );
    const names = ["lost", "older", "retyped"];
    const ids = async () => (await Promise.all(names.map((name) => cluster.served(name)))).map(({ id }) => id);
    const [before, [certificate]] = [await ids(), project.certificates];
    await cluster.idle();

    await cluster.restore(async () => {
      await cluster.forceOut("lost");
      await cluster.forceOut("older");
      await cluster.addService("older", {}, { type: "ClusterIP" });
      await cluster.patch("retyped", { metadata: { finalizers: null }, spec: { type: "ClusterIP" } });
    });
    if (restarts) await cluster.start({ hosted: {} });
    await cluster.warned("retyped", /LoadBalancerOrphaned: .*no longer of type LoadBalancer/);
    await eventually(() =>
      expect(cluster.logs.filter((line) => line.includes("LoadBalancerOrphaned"))).toHaveLength(2),
    );

    await cluster.addService("lost", secure);
    for (const name of ["older", "retyped"]) await cluster.patch(name, { spec: { type: "LoadBalancer" } });
    expect(await ids()).toEqual(before);
    expect(await cluster.warnings("lost")).toEqual([]);
    expect(project.certificates).toMatchObject([{ id: certificate.id }]);
    expect(project.writes().filter(({ method }) => method === "DELETE")).toEqual([]);
    await cluster.remove("lost");
    expect(project.certificates).toEqual([]);
  },
);

test.concurrent("a change of type that is seen frees the load balancer, even without the finalizer", async ({
  cluster,
  project,
}) => {
  await cluster.addNode();
  await cluster.start();
  await cluster.addService("web");
  await cluster.served("web");
  await cluster.patch("web", { metadata: { finalizers: null }, spec: { type: "ClusterIP" } });
  await eventually(() => expect(project.loadBalancers).toEqual([]));
});
