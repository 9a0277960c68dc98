import type { KubeObject, Resource } from "../../runtime/index.ts";

export interface SigningRequest extends KubeObject {
  spec: { signerName: string; request: string; username?: string; groups?: string[]; usages?: string[] };
  status?: { conditions?: { type: string }[] };
}

export const signingRequests: Resource<SigningRequest> = {
  group: "certificates.k8s.io",
  version: "v1",
  plural: "certificatesigningrequests",
  kind: "CertificateSigningRequest",
  namespaced: false,
};

export const KUBELET_SERVING = "kubernetes.io/kubelet-serving";
export const NODE_USER_PREFIX = "system:node:";
/** In base64. A kubelet's request takes about a twentieth of this. */
export const LONGEST_REQUEST = 16 * 1024;

/** The name of the Node that asks, for an undecided request for a kubelet serving certificate. */
export function requestingNode({ spec, status }: SigningRequest): string | undefined {
  if (status?.conditions?.length || spec.signerName !== KUBELET_SERVING) return undefined;
  return spec.username?.startsWith(NODE_USER_PREFIX) ? spec.username.slice(NODE_USER_PREFIX.length) : undefined;
}

/** Only what awaits a decision is worth keeping. A request that is too long would fill the cache for all others. */
export function slimSigningRequest(csr: SigningRequest): SigningRequest {
  const { name, uid, resourceVersion, creationTimestamp } = csr.metadata;
  const { signerName, username, groups, usages } = csr.spec;
  const request = csr.spec.request.length > LONGEST_REQUEST ? "" : csr.spec.request;
  const spec = requestingNode(csr) ? { signerName, request, username, groups, usages } : { signerName, request: "" };
  return {
    apiVersion: csr.apiVersion,
    kind: csr.kind,
    metadata: { name, uid, resourceVersion, creationTimestamp },
    spec,
  };
}
