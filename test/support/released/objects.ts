// Reads and writes Kubernetes objects by the names that users know, with no help from the product's sources.
import { expect } from "vitest";
import type { ApiAccess } from "../api-server.ts";
import { eventually } from "../eventually.ts";
import { kubeconfigText } from "../kubeconfig.ts";
import { applyManifests, parseManifests, secretManifest } from "../manifests.ts";
import { configMaps, type Manifest } from "../resources.ts";
import { GROUP } from "../scenario/caph.ts";
import type { Handle, TestMachine } from "../scenario/cluster.ts";
import { reportUnhealthy } from "../scenario/remediation.ts";
import type { Build } from "./builds.ts";
import type { CustomResourceDefinition } from "./schemas.ts";

type Resource = typeof configMaps;

export const services: Resource = { ...configMaps, kind: "Service", plural: "services" };

export function providerKind(kind: string, version = "v1beta2"): Resource {
  const plural = `${kind.toLowerCase().replace(/y$/, "ie")}s`;
  return { group: GROUP, version, kind, plural, namespaced: !kind.endsWith("Identity") };
}

export function crdsOf({ components }: Build): CustomResourceDefinition[] {
  const crds = parseManifests(components).filter(({ kind }) => kind === "CustomResourceDefinition");
  return crds as unknown as CustomResourceDefinition[];
}

export interface Stored {
  readonly resource: Resource;
  readonly object: Manifest;
}

/** Every object of the CRDs, once at each version. */
export async function storedObjects({ kube }: ApiAccess, crds: readonly CustomResourceDefinition[]): Promise<Stored[]> {
  const resources = crds.flatMap(({ spec }) => spec.versions.map(({ name }) => providerKind(spec.names.kind, name)));
  const lists = resources.map(async (resource) => (await kube.list(resource)).map((object) => ({ resource, object })));
  return (await Promise.all(lists)).flat();
}

/** Writes the Secret in which Cluster API keeps a cluster's kubeconfig. */
export async function linkWorkload(
  management: ApiAccess,
  { namespace, name }: { namespace: string; name: string },
  workload: ApiAccess,
): Promise<void> {
  const secret = secretManifest({ namespace, name: `${name}-kubeconfig` }, { value: kubeconfigText(workload) });
  await applyManifests(management, [secret]);
}

/** Annotations are given without their prefix. */
export function addService({ kube }: ApiAccess, name: string, given: Record<string, string> = {}): Promise<Manifest> {
  const entries = Object.entries(given).map(([key, value]) => [`load-balancer.hetzner.cloud/${key}`, value]);
  const metadata = { namespace: "default", name, annotations: Object.fromEntries(entries) };
  return kube.create(services, { metadata, spec: { type: "LoadBalancer", ports: [{ port: 443 }] } });
}

export const MANAGED_CERTIFICATE = {
  protocol: "https",
  "certificate-type": "managed",
  "http-managed-certificate-domains": "example.com",
};

/** Waits until the Service has addresses, and gives them. */
export function addressesOf({ kube }: ApiAccess, name: string): Promise<unknown> {
  return eventually(
    async () => {
      const service = await kube.get(services, { namespace: "default", name });
      expect(service?.status, `Service ${name}`).toHaveProperty("loadBalancer.ingress.0");
      return service?.status;
    },
    { timeoutMs: 90_000, intervalMs: 250 },
  );
}

/** Reports the machine as unhealthy, and waits for the first of two reboots. The second is an hour away. */
export async function startRemediation(machine: TestMachine): Promise<Handle<Manifest>> {
  const request = await reportUnhealthy(machine, { retryLimit: 2, timeoutSeconds: 3600 });
  await request.reaches("Rebooting");
  return request;
}
