import "reflect-metadata";
import { webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";
import { KUBELET_SERVING, type SigningRequest, signingRequests } from "../../cloud-controller/csr/signing-request.ts";
import { KubeClient } from "../../runtime/index.ts";
import type { ApiAccess } from "./api-server.ts";
import { applyManifests } from "./manifests.ts";

const ecdsa = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

function typeOf(name: string): "ip" | "email" | "url" | "dns" {
  if (isIP(name)) return "ip";
  if (name.includes("@")) return "email";
  return name.includes("://") ? "url" : "dns";
}

/** The spec of a kubelet's request for a serving certificate, as the API server would store it. */
export async function servingRequest(node: string, names: string[], subject?: string): Promise<SigningRequest["spec"]> {
  const username = `system:node:${node}`;
  const request = await x509.Pkcs10CertificateRequestGenerator.create({
    name: subject ?? `O=system:nodes, CN=${username}`,
    keys: await webcrypto.subtle.generateKey(ecdsa, true, ["sign", "verify"]),
    signingAlgorithm: ecdsa,
    extensions: [new x509.SubjectAlternativeNameExtension(names.map((value) => ({ type: typeOf(value), value })))],
  });
  return {
    signerName: KUBELET_SERVING,
    request: Buffer.from(`${request.toString("pem")}\n`).toString("base64"),
    usages: ["digital signature", "server auth"],
    username,
    groups: ["system:nodes", "system:authenticated"],
  };
}

/** Lets kubelets ask for certificates, which the Node authorizer does in a real cluster. */
export async function allowSigningRequests(api: ApiAccess): Promise<void> {
  const apiGroup = "rbac.authorization.k8s.io";
  await applyManifests(api, [
    {
      apiVersion: `${apiGroup}/v1`,
      kind: "ClusterRoleBinding",
      metadata: { name: "kubelets" },
      roleRef: { apiGroup, kind: "ClusterRole", name: "system:node-bootstrapper" },
      subjects: [{ apiGroup, kind: "Group", name: "system:nodes" }],
    },
  ]);
}

/** Files the request as its user. */
export async function submit({ url, ca, token }: ApiAccess, name: string, spec: SigningRequest["spec"]): Promise<void> {
  const user = { "impersonate-user": spec.username ?? "", "impersonate-group": "system:nodes" };
  const credentials = { headers: { authorization: `Bearer ${token}`, ...user }, tls: { ca } };
  const kube = new KubeClient({ connection: { server: url, credentials: () => Promise.resolve(credentials) } });
  await kube.create(signingRequests, { metadata: { name }, spec }).finally(() => kube.close());
}

export async function decisionOn({ kube }: ApiAccess, name: string): Promise<string> {
  return (await kube.get(signingRequests, { name }))?.status?.conditions?.[0]?.type ?? "Pending";
}
