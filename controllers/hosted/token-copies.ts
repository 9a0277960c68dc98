import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { type KubeClient, secrets } from "../../runtime/index.ts";
import type { Credentials } from "../shared/framework/index.ts";
import { annotation, STATE, tokenCopyNames } from "../shared/objects/index.ts";

/** The data of each Secret, by its name in `kube-system`. */
export type TokenCopies = Record<string, Record<string, string>>;

const USUAL_NAME = "hcloud";

/** The Secrets that CAPH keeps in a workload cluster, for a cloud controller or CSI driver that runs there. */
export function tokenCopiesOf(cluster: HetznerCluster, credentials: Credentials): TokenCopies {
  const { spec, status } = cluster;
  // Whoever may use an identity may not read its token, and they do control their workload cluster.
  if (spec.skipCreatingHetznerSecretInWorkloadCluster || !spec.hetznerSecretRef || credentials.shared) return {};
  // The storage driver needs a token that may write, so the copy that it has is the better one.
  if (annotation(cluster, STATE.readOnly)) return {};
  const { key } = spec.hetznerSecretRef;
  const { token, robot: { user = "", password = "" } = {} } = credentials;
  const networkID = spec.hcloudNetwork?.enabled ? status?.networkStatus?.id : undefined;
  const { host, port } = spec.controlPlaneEndpoint ?? {};
  const entries: [string, string | number | undefined][] = [
    [key.hetznerRobotUser, user],
    [key.hetznerRobotPassword, password],
    [key.hcloudToken, token],
    ["network", networkID],
    ["apiserver-host", host],
    ["apiserver-port", port],
  ];
  const data = Object.fromEntries(
    entries.flatMap(([dataKey, value]) => (dataKey && value !== undefined ? [[dataKey, String(value)]] : [])),
  );
  const named = Object.fromEntries(tokenCopyNames(cluster).map((name) => [name, data]));
  return { ...named, [USUAL_NAME]: { ...data, token, "robot-user": user, "robot-password": password } };
}

/** Writes what differs, and keeps the keys that others have added. An empty value never replaces one that may work. */
export async function writeTokenCopies(kube: KubeClient, copies: TokenCopies, signal: AbortSignal): Promise<void> {
  for (const [name, plain] of Object.entries(copies)) {
    const metadata = { namespace: "kube-system", name };
    const entries = Object.entries(plain).map(([key, value]) => [key, Buffer.from(value).toString("base64")] as const);
    const existing = await kube.get(secrets, metadata, { signal });
    const changed = entries.filter(
      ([key, value]) => existing?.data?.[key] !== value && (value || !existing?.data?.[key]),
    );
    const data = Object.fromEntries(changed);
    if (!existing) await kube.create(secrets, { metadata, data }, { signal });
    else if (changed.length > 0) await kube.mergePatch(secrets, metadata, { data }, { signal });
  }
}
