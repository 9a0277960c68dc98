/** A load balancer of the user's that a Service has named. */
import { loadBalancerChanges, targetKey, type WantedLoadBalancer } from "../../hetzner/load-balancer-changes.ts";
import { LABEL, labelValue } from "../../hetzner/ownership.ts";
import type { Labels, LoadBalancer } from "../../hetzner/wire.ts";
import { isBorrowed } from "./labels.ts";
import type { ServiceScope } from "./scope.ts";
import { noteOf, storeNotes } from "./state.ts";

/** What the labels say, noted on the Service too, because a tool such as Terraform may reset them. */
interface Loan {
  readonly id: number;
  readonly joined: boolean;
  readonly wasPrivate: boolean;
}

/** The note holds the UID, so that a copy of the Service does not inherit the loan. */
export function loanOf(scope: ServiceScope): Loan | undefined {
  const [uid, id, ...flags] = noteOf(scope, "borrowed")?.split(" ") ?? [];
  if (uid !== scope.uid) return undefined;
  return { id: Number(id), joined: flags.includes("joined"), wasPrivate: flags.includes("private") };
}

export function borrowedLabels(scope: ServiceScope, balancer: LoadBalancer): Labels {
  const { cluster, uid, networkID } = scope;
  const loan = [loanOf(scope)].find((each) => each?.id === balancer.id);
  const outside = !balancer.private_net.some(({ network }) => network === networkID);
  const joining = networkID !== undefined && (outside || loan?.joined);
  const joined = joining ? String(networkID) : balancer.labels[LABEL.joinedNetwork];
  const wasPrivate = isBorrowed(scope, balancer)
    ? LABEL.wasPrivate in balancer.labels
    : (loan?.wasPrivate ?? !balancer.public_net.enabled);
  return {
    [LABEL.borrowedBy]: cluster.id,
    [LABEL.part]: labelValue(uid),
    ...(joined !== undefined && { [LABEL.joinedNetwork]: joined }),
    ...(wasPrivate && { [LABEL.wasPrivate]: "true" }),
  };
}

export function storeLoan(scope: ServiceScope, id: number, labels: Labels): Promise<void> {
  const flags = [LABEL.joinedNetwork in labels && "joined", LABEL.wasPrivate in labels && "private"];
  return storeNotes(scope, { borrowed: [scope.uid, id, ...flags].filter(Boolean).join(" ") });
}

/** Names each port, target and network of the user's that is about to go. */
export function warnOfReplaced(scope: ServiceScope, balancer: LoadBalancer, wanted: WantedLoadBalancer): void {
  const { placed } = scope;
  const itemsOf = ({ services = [], targets = [] }: Pick<WantedLoadBalancer, "services" | "targets">): string[] => [
    ...services.map(({ listen_port }) => `port ${listen_port}`),
    ...targets.map((target) => `target ${targetKey(target)}`),
  ];
  const [present, coming] = [new Set(itemsOf(balancer)), new Set(itemsOf(wanted))];
  // After a restart, what is there counts as the Service's own.
  const isResumed = placed.size === 0 && (isBorrowed(scope, balancer) || loanOf(scope)?.id === balancer.id);
  const own = isResumed ? present : placed.intersection(present);
  const going = loadBalancerChanges(balancer, wanted).flatMap(({ command, body, target }) => {
    if (command === "remove_target" && target)
      return [`target ${targetKey(target)}`].filter((each) => !coming.has(each));
    if (command === "add_service" || !("listen_port" in body)) return [];
    return `port ${String(body.listen_port)}`;
  });
  const left = balancer.private_net.filter(({ network }) => wanted.network && network !== wanted.network.id);
  const lost = [...going.filter((item) => !own.has(item)), ...left.map(({ network }) => `network ${network}`)];
  placed.clear();
  for (const item of own.union(coming)) placed.add(item);
  if (lost.length === 0) return;
  const message = `Load balancer ${balancer.name} (${balancer.id}) is borrowed, and loses what the Service does not ask for: ${lost.join(", ")}. It is not put back.`;
  scope.warn("BorrowedSettingsReplaced", message);
}
