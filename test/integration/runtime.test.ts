import { randomUUID } from "node:crypto";
import { get, request } from "node:https";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parseManagerOptions } from "../../cmd/manager/flags.ts";
import { leaseName, startManager } from "../../cmd/manager/start.ts";
import { systemClock as clock } from "../../lib/clock.ts";
import {
  createLogger,
  EventRecorder,
  Informer,
  keyOf,
  KubeClient,
  parseUntrustedKubeconfig,
  secrets,
} from "../../runtime/index.ts";
import { leases } from "../../runtime/leader-election.ts";
import { migrateStorage } from "../../runtime/storage-migration.ts";
import { startApiServer } from "../support/api-server.ts";
import { createAuthority, issueCertificate, writeKeyPair } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { kubeconfigText, writeKubeconfig } from "../support/kubeconfig.ts";
import { freePort } from "../support/ports.ts";
import { run, startProcess } from "../support/process.ts";
import { startTcpProxy } from "../support/tcp-proxy.ts";

const logger = createLogger({ level: "silent" });
const core = (kind, namespaced = true) => ({
  group: "",
  version: "v1",
  plural: `${kind.toLowerCase()}s`,
  kind,
  namespaced,
});
const configMaps = core("ConfigMap");
const clientAt = (url) => new KubeClient({ connection: parseUntrustedKubeconfig(kubeconfigText({ ...server, url })) });
let server, kube;

beforeAll(async () => {
  server = await startApiServer();
  kube = clientAt(server.url);
});
afterAll(() => (kube?.close(), server?.stop()));

async function newNamespace() {
  return (await kube.create(core("Namespace", false), { metadata: { name: randomUUID() } })).metadata.name;
}

async function newProxy() {
  const proxy = await startTcpProxy(server.url);
  onTestFinished(() => proxy.close());
  return proxy;
}

describe("client", () => {
  test("writes, pages and deletes over one connection", async () => {
    const [namespace, proxy] = [await newNamespace(), await newProxy()];
    const client = clientAt(proxy.url);
    const ref = { namespace, name: "a" };
    expect(await client.get(configMaps, ref)).toBeUndefined();
    const first = await client.create(configMaps, { metadata: ref, data: { k: "é" } });
    for (const name of "abc") await client.apply(configMaps, { metadata: { namespace, name }, data: { applied: "1" } });

    await expect(client.update(configMaps, first)).rejects.toMatchObject({ status: 409, reason: "Conflict" });
    await expect(client.delete(configMaps, { ...ref, uid: randomUUID() })).rejects.toMatchObject({ status: 409 });
    const listed = await client.list(configMaps, { namespace, pageSize: 2 });
    expect(listed).toMatchObject([{ kind: "ConfigMap", data: { k: "é", applied: "1" } }, {}, {}]);
    expect(listed[0].metadata).not.toHaveProperty("managedFields");
    expect([await client.delete(configMaps, first.metadata), await client.delete(configMaps, ref)]).toEqual([
      true,
      false,
    ]);
    await expect(client.get({ ...configMaps, plural: "unserved" }, ref)).rejects.toMatchObject({ status: 404 });
    expect(proxy.connections).toBe(1);
  });

  test("Events are accepted for namespaced and cluster-scoped objects", async () => {
    const namespace = await newNamespace();
    const events = new EventRecorder({ kube, clock, logger });
    events.warning(await kube.create(configMaps, { metadata: { namespace, name: "a" } }), "Tested", "one");
    events.normal(await kube.get(core("Namespace", false), { name: namespace }), "Tested", "two");
    await events.flush();
    const stored = await kube.list(core("Event"), { fieldSelector: "reason=Tested" });
    expect(stored.map((event) => event.message).toSorted((a, b) => a.localeCompare(b))).toEqual(["one", "two"]);
  });
});

describe("informer", () => {
  async function watched(names, options) {
    const [namespace, proxy] = [await newNamespace(), await newProxy()];
    const resource = options?.resource ?? configMaps;
    const create = (name) => kube.create(resource, { metadata: { namespace, name }, data: { k: "dmFsdWU=" } });
    for (const name of names) await create(name);
    const backoff = { baseMs: 20, maxMs: 200 };
    const informer = new Informer({
      kube: clientAt(proxy.url),
      resource,
      namespace,
      clock,
      logger,
      backoff,
      pageSize: 2,
      ...options,
    });
    const changes = [];
    informer.onChange(() => expect.unreachable("a handler that throws"));
    informer.onChange(({ type, object }) => changes.push(`${type} ${object.metadata.name}`));
    const stop = new AbortController();
    const running = informer.run(stop.signal);
    onTestFinished(() => (stop.abort(), running));
    await informer.synced;
    expect(changes.splice(0)).toEqual(names.map((name) => `added ${name}`));
    const remove = (name) => kube.delete(resource, { namespace, name });
    const sees = (...expected) => eventually(() => expect(changes).toEqual(expected)).then(() => changes.splice(0));
    return { informer, proxy, namespace, create, remove, sees };
  }

  test("survives a restart, and after the 410 that follows reports what it missed", async () => {
    const { informer, proxy, create, remove, sees } = await watched(["gone", "kept", "reborn"]);
    proxy.block();
    await remove("gone");
    await remove("reborn");
    await create("reborn");
    // The restarted server has no history of these changes.
    await server.restart();
    expect(informer.current).toBe(false);
    proxy.open();
    await sees("deleted gone", "deleted reborn", "added reborn");
    await create("later");
    await sees("added later");
    expect([informer.current, informer.size]).toEqual([true, 3]);
  });

  test("recovers from a connection that died in silence, and shows our own write meanwhile", async () => {
    const { informer, proxy, create, sees } = await watched([], { idleDeadlineMs: 1500 });
    const object = await create("a");
    await sees("added a");
    proxy.silence();
    await informer.track(keyOf(object), kube.mergePatch(configMaps, object.metadata, { data: { k: "ours" } }));
    expect(informer.get(keyOf(object)).data.k).toBe("ours");
    await kube.mergePatch(configMaps, object.metadata, { data: { k: "theirs" } });
    await sees("updated a", "updated a");
    expect(informer.get(keyOf(object)).data.k).toBe("theirs");
  });

  test("can follow Secrets without their data", async () => {
    const { informer, create, sees } = await watched([], { resource: secrets, metadataOnly: true });
    await create("a");
    await sees("added a");
    expect(Object.keys(informer.list()[0]).toSorted()).toEqual(["apiVersion", "kind", "metadata"]);
  });

  test("stops growing in a flood, says so, and catches up when it has passed", async () => {
    const errors = [];
    const { informer, create, remove, sees } = await watched(["a", "b"], {
      maxObjects: 2,
      onError: (error) => errors.push(error.reason),
    });
    await create("c");
    await eventually(() => expect(errors.slice(0, 2)).toEqual(["TooManyObjects", "TooManyObjects"]));
    expect([informer.current, informer.size]).toEqual([false, 2]);
    await remove("a");
    await sees("deleted a", "added c");
  });
});

test("migration rewrites every object before it drops the old stored version, and leaves a released CRD", async () => {
  const crds = {
    group: "apiextensions.k8s.io",
    version: "v1",
    plural: "customresourcedefinitions",
    kind: "CustomResourceDefinition",
  };
  const resourceOf = (plural) => ({
    group: "example.com",
    version: "v1",
    plural,
    kind: plural.toUpperCase(),
    namespaced: true,
  });
  const define = (plural, stored) => {
    const schema = { openAPIV3Schema: { type: "object" } };
    const subresources = plural === "statuses" ? { status: {} } : undefined;
    const versions = ["v1", "v2"].map((name) => ({
      name,
      served: true,
      storage: name === stored,
      schema,
      subresources,
    }));
    return kube.apply(crds, {
      metadata: { name: `${plural}.example.com`, annotations: plural === "leavings" ? { leave: "" } : {} },
      spec: { group: "example.com", scope: "Namespaced", names: { plural, kind: plural.toUpperCase() }, versions },
    });
  };
  const plurals = ["statuses", "plains", "leavings"];
  const metadata = { namespace: "default", name: "a" };
  for (const plural of plurals) await define(plural, "v1");
  await Promise.all(plurals.map((plural) => eventually(() => kube.create(resourceOf(plural), { metadata }))));
  for (const plural of plurals) await define(plural, "v2");
  const storedAs = async (plural, name = "a") => {
    const range = { key: btoa("/"), range_end: btoa("0"), keys_only: true };
    const read = async (body) =>
      (await (await fetch(`${server.etcd.url}/v3/kv/range`, { method: "POST", body: JSON.stringify(body) })).json())
        .kvs;
    const { key } = (await read(range)).find((entry) => atob(entry.key).endsWith(`/${plural}/default/${name}`));
    return JSON.parse(atob((await read({ key }))[0].value)).apiVersion;
  };
  expect(await storedAs("plains")).toBe("example.com/v1");
  // The API server takes a moment to act on a changed CRD.
  await eventually(async () => {
    await kube.apply(resourceOf("leavings"), {
      metadata: { ...metadata, name: "probe", labels: { try: randomUUID() } },
    });
    expect(await storedAs("leavings", "probe")).toBe("example.com/v2");
  });

  const crdNames = [...plurals, "absent"].map((plural) => `${plural}.example.com`);
  await migrateStorage({ kube, clock, logger, crdNames, skipAnnotation: "leave" }, AbortSignal.timeout(60_000));

  expect(await Promise.all(plurals.map((plural) => storedAs(plural)))).toEqual([
    "example.com/v2",
    "example.com/v2",
    "example.com/v1",
  ]);
  const after = await Promise.all(plurals.map((plural) => kube.get(crds, { name: `${plural}.example.com` })));
  expect(after.map((crd) => crd.status.storedVersions)).toEqual([["v2"], ["v2"], ["v1", "v2"]]);
});

describe("manager", () => {
  const quiet = ["--webhook-port=0", "--health-addr=127.0.0.1:0", "--metrics-bind-addr=127.0.0.1:0"];
  const quick = [
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=200ms",
  ];
  const argsFor = (namespace) => [
    `--kubeconfig=${server.kubeconfig}`,
    `--leader-elect-namespace=${namespace}`,
    ...quiet,
    ...quick,
  ];
  const holder = async (namespace) => (await kube.get(leases, { namespace, name: leaseName({}) }))?.spec.holderIdentity;

  async function manager(namespace, ...flags) {
    const started = await startManager(parseManagerOptions([...argsFor(namespace), ...flags]), { clock, logger });
    onTestFinished(() => started.kill());
    const fetchFrom = (name, path) => fetch(`http://127.0.0.1:${started.ports[name]}${path}`);
    const leads = async () =>
      /^leader_election_master_status.* 1$/m.test(await (await fetchFrom("metrics", "/metrics")).text());
    return { ...started, fetchFrom, leads };
  }

  test("a standby is ready, and takes over from a leader that is cut off; a shard leads beside them", async () => {
    const [namespace, proxy] = [await newNamespace(), await newProxy()];
    const first = await manager(namespace, `--kubeconfig=${writeKubeconfig({ ...server, url: proxy.url })}`);
    await eventually(first.leads);
    const [second, shard] = [await manager(namespace), await manager(namespace, "--watch-filter=x")];
    await eventually(shard.leads);
    expect(await (await second.fetchFrom("health", "/readyz")).text()).toBe("ok");
    expect(await (await second.fetchFrom("health", "/healthz?verbose")).text()).toContain("[+]webhook ok");

    proxy.block();
    await expect(first.done).rejects.toThrow("Lost the Lease");
    await eventually(second.leads);
    await second.stop();
    expect(await holder(namespace)).toBe("");
  });

  test("the process exits 1 after being frozen past its Lease, and 0 after releasing it on SIGTERM", async () => {
    const namespace = await newNamespace();
    const launch = () => {
      const started = startProcess(process.execPath, ["bin/caphz.js", "manager", ...argsFor(namespace)]);
      onTestFinished(() => started.stop());
      return { ...started, logged: (words) => started.waitUntil(() => started.logs().includes(words)) };
    };
    const first = launch();
    await first.logged("Became the leader");
    const second = launch();
    process.kill(first.pid, "SIGSTOP");
    await second.logged("Became the leader");
    const successor = await holder(namespace);

    expect(await first.stop("SIGCONT")).toBe(1);
    expect(first.logs()).toContain("Lost the Lease");
    expect(await holder(namespace)).toBe(successor);
    expect(await second.stop("SIGTERM")).toBe(0);
    expect(await holder(namespace)).toBe("");
  });

  test("a bad flag or a taken port stops the start with one line", async () => {
    const { ports } = await manager("default", "--leader-elect=false", "--watch-filter=none");
    const start = (flag) => run(process.execPath, ["bin/caphz.js", "manager", ...argsFor("default"), flag]);
    await expect(start("--sync-perod=1s")).rejects.toThrow(/failed \(1\):\nerror: unknown option .*\n$/);
    await expect(start(`--health-addr=127.0.0.1:${ports.health}`)).rejects.toThrow(
      /failed \(1\):\nerror: .*in use.*\n$/,
    );
  });

  test("diagnostics are for those whom the API server authorizes", async () => {
    const namespace = await newNamespace();
    const { ports } = await manager(namespace, "--diagnostics-address=127.0.0.1:0");
    const scrape = async (token) => {
      const options = { rejectUnauthorized: false, headers: token ? { authorization: `Bearer ${token}` } : {} };
      const url = `https://127.0.0.1:${ports.diagnostics}/metrics`;
      const reply = await new Promise((resolve, reject) => get(url, options, resolve).on("error", reject));
      return { status: reply.statusCode, body: await text(reply) };
    };
    await kube.create(core("ServiceAccount"), { metadata: { namespace, name: "nobody" } });
    const nobody = (await server.kubectl(["create", "token", "nobody", "-n", namespace])).trim();

    const replies = await Promise.all([undefined, "wrong", nobody, server.token].map(scrape));
    expect(replies.map((reply) => reply.status)).toEqual([401, 401, 403, 200]);
    const reviews = async () =>
      /^rest_client_requests_total\{code="201",method="POST".* (\d+)$/m.exec((await scrape(server.token)).body)[1];
    await eventually(async () => expect(await reviews()).toBe(await reviews()));
  });

  test("webhooks are served and counted while the API server cannot be reached", async () => {
    const [authority, port, proxy] = [await createAuthority(), await freePort(), await newProxy()];
    proxy.block();
    const { fetchFrom } = await manager(
      "default",
      `--kubeconfig=${writeKubeconfig({ ...server, url: proxy.url })}`,
      `--webhook-cert-dir=${writeKeyPair(await issueCertificate(authority))}`,
      `--webhook-port=${port}`,
      "--webhook-bind-addr=127.0.0.1",
    );
    const options = { method: "POST", ca: authority.cert, headers: { "content-type": "application/json" } };
    await new Promise((resolve, reject) =>
      request(`https://127.0.0.1:${port}/convert`, options, resolve).on("error", reject).end("{"),
    );

    expect((await fetchFrom("health", "/readyz")).status).toBe(200);
    const counted = 'controller_runtime_webhook_requests_total{webhook="/convert",code="400"} 1';
    await eventually(async () => expect(await (await fetchFrom("metrics", "/metrics")).text()).toContain(counted));
  });

  test("the profiler serves CPU and allocation profiles", async () => {
    const { fetchFrom } = await manager(await newNamespace(), "--profiler-address=127.0.0.1:0");
    const profile = (path) => fetchFrom("profiler", `/debug/pprof/${path}`);
    expect(await (await profile("profile?seconds=0.1")).json()).toHaveProperty("nodes.0.callFrame");
    expect(await (await profile("allocs?seconds=0.1")).json()).toHaveProperty("head.callFrame");
    expect((await profile("profile?seconds=x")).status).toBe(400);
  });
});
