/** A Service's intents to create, which are annotations on it. See hetzner/once.ts. */
import { STATE_ANNOTATION_PREFIX } from "../../api/names.ts";
import type { Holdings, Intent } from "../../hetzner/once.ts";
import { carries, LABEL, labelValue, ownershipIn } from "../../hetzner/ownership.ts";
import { KubeError } from "../../runtime/index.ts";
import { ownedLabels, type ServiceRole } from "./labels.ts";
import type { ClusterScope, UIDScope } from "./scope.ts";
import type { Service } from "./services.ts";
import { patchService } from "./status.ts";

const KINDS = {
  "service-load-balancer": {
    collection: "loadBalancers",
    annotation: `${STATE_ANNOTATION_PREFIX}creating-load-balancer`,
  },
  certificate: { collection: "certificates", annotation: `${STATE_ANNOTATION_PREFIX}creating-certificate` },
} as const;
const ROLES = ["service-load-balancer", "certificate"] as const;

/** That of a Service that is gone holds nothing. */
export function intentOf(scope: UIDScope, role: ServiceRole): Intent {
  const { annotation } = KINDS[role];
  const latest = (): Service | undefined => scope.services.byIndex("uid", scope.uid)[0];
  const write = async (name: string | undefined): Promise<void> => {
    const service = latest();
    if (service && service.metadata.annotations?.[annotation] === name) return;
    if (service)
      await patchService({ ...scope, service }, { uid: scope.uid, annotations: { [annotation]: name ?? null } });
    else if (name) throw new KubeError(404, "NotFound", "The Service has gone");
  };
  const name = latest()?.metadata.annotations?.[annotation];
  return { id: `${scope.uid}/${role}`, name, store: write, withdraw: () => write(undefined) };
}

/** What the Service has, or may have. */
export function holdingsOf(scope: UIDScope): Holdings {
  return {
    labels: { ...scope.labels, [LABEL.part]: labelValue(scope.uid) },
    intents: ROLES.map((role) => intentOf(scope, role)),
  };
}

/** Ends each intent whose resource has turned up, or never will. */
export async function resolveIntents(scope: UIDScope): Promise<void> {
  for (const role of ROLES) {
    const intent = intentOf(scope, role);
    if (intent.name === undefined) continue;
    const [kind, labels] = [scope.project[KINDS[role].collection], ownedLabels(scope, role)];
    const holder = kind.holderOf(intent.name);
    const isThere = holder !== undefined && carries(holder, labels);
    const waitMs = isThere
      ? 0
      : await scope.project.once.confirm({ labels: ownershipIn(labels), intents: [intent] }, [kind], scope.call);
    if (waitMs > 0) scope.waits.wakeAt(scope.clock.now() + waitMs);
    else await intent.withdraw();
  }
}

/** The UIDs of the cluster's Services that may have a load balancer which has not turned up. */
export function intendingLoadBalancer({ services }: ClusterScope): string[] {
  const { annotation } = KINDS["service-load-balancer"];
  return services
    .byIndex("served", "true")
    .flatMap(({ metadata }) => (metadata.annotations?.[annotation] ? (metadata.uid ?? []) : []));
}
