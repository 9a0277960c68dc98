import { nodes } from "../../../cloud-controller/nodes.ts";
import { ANNOTATION_PREFIX } from "../../../cloud-controller/service/annotations.ts";
import { type Service, services } from "../../../cloud-controller/service/services.ts";
import { secrets } from "../../../runtime/index.ts";
import { kubeconfigText } from "../../support/kubeconfig.ts";
import { secretManifest } from "../../support/manifests.ts";
import { ApiProxy } from "../api-proxy.ts";
import { inForce, isBad } from "../plan/edits.ts";
import { type Site, View } from "../site.ts";
import { type Backup, Store } from "../store.ts";
import type { Listeners } from "./fleet.ts";
import { type App, hasAddress, type Life } from "./life.ts";
import { ANNOTATIONS, SERVICE_PORT } from "./manifests.ts";
import { Nodes } from "./nodes.ts";

/** The inside of the hosted cluster: its API server, which is a proxy to the shared one, its Nodes and its Services. */
export class Workload {
  readonly nodes: Nodes;
  readonly store: Store;
  /** The UIDs of Services that a race or a restore left without a finalizer. What they had may stay until the cluster goes. */
  readonly vanished = new Set<string>();
  /** Present from the moment that the cluster has an endpoint until its last server is gone. */
  proxy: ApiProxy | undefined;
  readonly #site: Site;
  readonly #listeners: Listeners;
  readonly #services;

  constructor(site: Site, listeners: Listeners) {
    this.#site = site;
    this.#listeners = listeners;
    this.nodes = new Nodes(site);
    this.#services = new View(site, services);
    this.store = new Store(site.stage.etcd, site.namespace, [services, nodes]);
  }

  async reconcile(life: Life): Promise<void> {
    if (life.state === "wanted" && life.endpoint && !this.proxy) await this.#start(life);
    if (life.state !== "wanted" && this.nodes.serversOf(life).length === 0) this.stop();
    if (!this.proxy) return;
    await this.nodes.reconcile(life);
    for (const app of life.apps) await this.#reconcileApp(life, app);
  }

  /** Services that the backup lacks are `lost` afterwards, and those that it brings back are deleted again. */
  async restore(life: Life, backup: Backup): Promise<void> {
    await this.proxy?.duringRestore(async () => {
      const revision = await this.store.restore(backup);
      await Promise.all([this.#services.reload(), this.nodes.reload(life)]);
      for (const app of life.apps) await this.#noteRestore(app);
      return revision;
    });
  }

  /** Leaves nothing for the next cluster of the same name. */
  async clear({ design }: Life): Promise<void> {
    const { stage, namespace } = this.#site;
    this.stop();
    await this.store.clear();
    await stage.kube.delete(secrets, { namespace, name: `${design.cluster}-kubeconfig` });
  }

  stop(): void {
    for (const part of [this.proxy, this.#services, this.nodes.view]) part?.stop();
    this.proxy = undefined;
  }

  async #start({ design }: Life): Promise<void> {
    const { stage, namespace } = this.#site;
    const { ca, certificate } = await stage.tls;
    this.proxy = new ApiProxy({ ...this.#site, upstream: stage.upstream, certificate });
    const value = kubeconfigText({ url: await this.proxy.listen(), ca, token: stage.adminToken });
    await stage.kube.create(secrets, secretManifest({ namespace, name: `${design.cluster}-kubeconfig` }, { value }));
    await Promise.all([this.#services.reload(), this.nodes.view.reload()]);
  }

  async #reconcileApp(life: Life, app: App): Promise<void> {
    const { kube } = this.#site.stage;
    const ref = { namespace: this.#site.namespace, name: app.name };
    const object = this.#services.get(app.name);
    const [seen, hadAddress] = [app.object !== undefined, hasAddress(app)];
    app.object = object ?? app.object;
    if (!hadAddress && hasAddress(app)) this.#listeners.published();
    if (app.state === "wanted" && app.written) await this.#annotate(app);
    else if (app.state === "wanted" && !waitsForLoan(life, app)) await this.#create(app);
    else if (app.state === "unwanted") {
      app.state = app.written ? "deleting" : "gone";
      await kube.delete(services, ref);
    } else if (app.state === "deleting" && !object && (seen || !(await kube.get(services, ref)))) {
      app.state = "gone";
      const uid = app.written?.uid ?? "";
      if (this.#services.wentUnheld(app.name)) this.vanished.add(uid);
      if (!this.vanished.has(uid)) this.#listeners.released(app);
    }
  }

  async #create(app: App): Promise<void> {
    const { stage, namespace } = this.#site;
    const annotations = annotationsOf(app);
    const { metadata } = await stage.kube.create(services, {
      metadata: { namespace, name: app.name, annotations },
      spec: { type: "LoadBalancer", ports: [{ port: SERVICE_PORT }] },
    });
    app.written = { uid: metadata.uid ?? "", annotations };
  }

  async #annotate(app: App): Promise<void> {
    const { stage, namespace } = this.#site;
    const [before, wanted] = [app.written?.annotations ?? {}, annotationsOf(app)];
    const changed = Object.keys({ ...before, ...wanted }).filter((key) => before[key] !== wanted[key]);
    if (changed.length === 0 || !app.written) return;
    const annotations = Object.fromEntries(changed.map((key) => [key, wanted[key] ?? null]));
    await stage.kube.mergePatch(services, { namespace, name: app.name }, { metadata: { annotations } });
    app.written.annotations = wanted;
  }

  async #noteRestore(app: App): Promise<void> {
    const { written, state } = app;
    app.object = this.#services.get(app.name);
    if (!written) return;
    if (state !== "gone" && !app.object?.metadata.finalizers?.length) this.vanished.add(written.uid);
    if (!app.object) {
      Object.assign(app, { written: undefined, state: state === "wanted" ? "lost" : "gone" });
    } else if (state === "wanted") {
      // The user's Git repository has the later edits.
      written.annotations = ownAnnotations(app.object);
      await this.#annotate(app);
    } else app.state = "unwanted";
  }
}

/** A mistake is made only on a Service that works. */
function annotationsOf(app: App): Record<string, string> {
  const [{ kind, edits }, works] = [app, hasAddress(app)];
  const edited = inForce(edits.filter((edit) => works || !isBad(edit))).map(({ field, value }) => [field, value]);
  const entries = [...Object.entries(ANNOTATIONS[kind]), ...edited];
  return Object.fromEntries(entries.map(([key, value]) => [ANNOTATION_PREFIX + String(key), String(value)]));
}

function ownAnnotations({ metadata }: Service): Record<string, string> {
  return Object.fromEntries(
    Object.entries(metadata.annotations ?? {}).filter(([key]) => key.startsWith(ANNOTATION_PREFIX)),
  );
}

/** There is one load balancer to borrow, so a Service that wants it waits for the one before to go. */
function waitsForLoan({ apps }: Life, app: App): boolean {
  return app.kind === "borrower" && apps.find(({ kind, state }) => kind === "borrower" && state !== "gone") !== app;
}
