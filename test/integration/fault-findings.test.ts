// Faults of the kind that the seeded schedules look for, each reduced to the steps that matter.
import { once } from "node:events";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { describe, expect } from "vitest";
import { createAuthority, issueCertificate } from "../support/certificates.ts";
import { validatingWebhooks } from "../support/resources.ts";
import { eventually, test } from "../support/scenario/index.ts";

/** Keeps deletions of the namespace's machines inside the API server, after its look at their finalizers. */
async function holdDeletions({ kube, namespace, cleanup }, until) {
  const authority = await createAuthority();
  const seen = { dryRun: false, deletion: false };
  const server = createServer(await issueCertificate(authority, ["127.0.0.1"]), (request, reply) => {
    void json(request).then(async ({ apiVersion, kind, request: { uid, dryRun } }) => {
      seen[dryRun ? "dryRun" : "deletion"] = true;
      if (!dryRun) await until;
      reply.setHeader("content-type", "application/json");
      reply.end(JSON.stringify({ apiVersion, kind, response: { uid, allowed: true } }));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanup.add(() => server.close().closeAllConnections());
  const webhook = {
    name: "hold.test.example",
    clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(authority.cert) },
    rules: [{ apiGroups: ["*"], apiVersions: ["*"], resources: ["hetznermachines"], operations: ["DELETE"] }],
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    timeoutSeconds: 30,
  };
  await kube.create(validatingWebhooks, { metadata: { name: namespace }, webhooks: [webhook] });
  cleanup.add(() => kube.delete(validatingWebhooks, { name: namespace }));
  return seen;
}

test.for(["runs on", "is killed"])(
  "deletes the server of a machine whose deletion overtook its finalizer, while the manager %s",
  async (fate, { aCluster, startManager, project, kube, kubectl, namespace, cleanup }) => {
    const first = await startManager();
    const cluster = await aCluster();
    await cluster.ready();
    const machine = await cluster.addMachine("brief");
    const record = async () => (await cluster.get()).metadata.annotations["state.caphz.cluster.x-k8s.io/departed"];
    const create = project.faults.hold("POST /servers");
    const seen = await holdDeletions({ kube, namespace, cleanup }, create.reached);
    await eventually(() => kubectl(["delete", "hetznermachine", "brief", "--dry-run=server"]).then(() => seen.dryRun));
    const deletion = machine.delete();
    await eventually(() => seen.deletion);

    await cluster.markProvisioned();
    await deletion;
    expect(project.servers).toHaveLength(1);
    if (fate === "is killed") {
      await eventually(async () => expect(await record()).toBeDefined());
      await first.kill();
      await startManager();
    }
    create.clear();

    await machine.gone();
    await eventually(() => expect(project.servers).toEqual([]));
    await eventually(async () => expect(await record()).toBeUndefined());
  },
);

describe("while Hetzner lists late", () => {
  test.override({ clockSpeed: 5 });

  test("a cluster that is deleted just after a restart leaves nothing", async ({
    aCluster,
    startManager,
    project,
    simulator,
  }) => {
    simulator.timing.listingMs = 25_000;
    const first = await startManager();
    const spec = {
      controlPlaneLoadBalancer: { enabled: false },
      controlPlaneEndpoint: { host: "127.0.0.1", port: 6443 },
    };
    const cluster = await (await aCluster({ spec })).provisioned();
    await first.kill();
    await cluster.delete();

    await startManager();
    await cluster.gone();

    expect(project.leftovers()).toEqual([]);
  });
});
