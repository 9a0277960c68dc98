import type { Caller } from "../../hetzner/budget.ts";
import { LABEL } from "../../hetzner/ownership.ts";
import type { Project } from "../../hetzner/project.ts";
import { hasStatus, type KubeClient, namespaces } from "../../runtime/index.ts";
import { services } from "../service/services.ts";

/**
 * The UID of `kube-system`. The role that Hetzner's own cloud controller ships may not read namespaces, and then the
 * UID of the Service `default/kubernetes` stands in. It stays in use for as long as a load balancer carries it.
 */
export async function clusterIDOf(kube: KubeClient, project: Project, caller: Caller): Promise<string> {
  const { signal } = caller;
  const [namespace, [service] = []] = await Promise.all([
    unlessForbidden(kube.get(namespaces, { name: "kube-system" }, { signal })),
    unlessForbidden(kube.list(services, { namespace: "default", fieldSelector: "metadata.name=kubernetes", signal })),
  ]);
  const standIn = service?.metadata.uid;
  if (namespace && standIn) {
    await project.loadBalancers.load(caller);
    await project.loadBalancers.accountFor({ [LABEL.clusterID]: standIn }, caller);
  }
  const inUse = standIn && project.loadBalancers.owned({ [LABEL.clusterID]: standIn }).length > 0;
  const id = inUse ? standIn : (namespace?.metadata.uid ?? standIn);
  if (!id) throw new Error("Cannot read the namespace kube-system. Apply the role in config/cloud-controller-manager.");
  return id;
}

function unlessForbidden<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch((error: unknown) => {
    if (hasStatus(error, 403)) return undefined;
    throw error;
  });
}
