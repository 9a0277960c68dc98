import { timestamp } from "../../lib/clock.ts";
import type { NodeContext } from "../context.ts";
import { holdingBackoff, newController, type Requeue } from "../node-queue.ts";
import { serverOfRequester } from "./requester.ts";
import {
  KUBELET_SERVING,
  requestingNode,
  type SigningRequest,
  signingRequests,
  slimSigningRequest,
} from "./signing-request.ts";

const OLDEST_MS = 60 * 60_000;
const RETRY_MS = 20_000;

/** Approves the serving certificates that kubelets ask for, when they name only what their server really has. */
export async function runCSRController(context: NodeContext, signal: AbortSignal): Promise<void> {
  const requests = context.informer({
    resource: signingRequests,
    fieldSelector: `spec.signerName=${KUBELET_SERVING}`,
    transform: slimSigningRequest,
  });
  const controller = newController(context, {
    name: "csr-approval",
    concurrency: 4,
    reconcile: holdingBackoff(context, async (name, reconcileSignal) => {
      const csr = requests.get(name);
      return csr && judge(context, csr, reconcileSignal);
    }),
  });
  requests.onChange(({ type, key, object }) => {
    if (type !== "deleted" && requestingNode(object)) controller.enqueue(key);
  });
  await Promise.all([requests.run(signal), controller.run(signal)]);
}

async function judge(context: NodeContext, csr: SigningRequest, signal: AbortSignal): Promise<Requeue> {
  const name = requestingNode(csr);
  if (!name) return undefined;
  const decide = (type: "Approved" | "Denied", reason: string, message: string): Promise<void> =>
    record(context, csr, { type, reason, message }, signal);
  // The API server stamps the request by the wall clock.
  const ageMs = Date.now() - Date.parse(csr.metadata.creationTimestamp ?? "");
  if (ageMs > OLDEST_MS) return decide("Denied", "CSRTooOld", "The request is more than an hour old.");

  const found = await serverOfRequester(context, name, context.caller("create", signal));
  if (!("server" in found)) {
    const fix = "The request waits. If the server was renamed, give it the Node's name again.";
    context.events.warning(csr, "InstanceLookupFailed", `${found.message} ${fix}`);
    return { requeueAfterMs: Math.max(RETRY_MS, ageMs / 2 || 0) };
  }
  // The parser is large, and many clusters never ask for a certificate.
  const objection = await (await import("./verdict.ts")).objectionTo(csr, found);
  if (!objection) return decide("Approved", "CSRValidationSucceed", "The names and addresses are the server's.");
  if (found.kind === "cloud") {
    // A denial is final, so it never rests on the cache.
    const fresh = await context.project.servers.read(found.server.id, context.caller("background", signal));
    if (fresh !== found.server) return { requeueAfterMs: 1000 };
  }
  return decide("Denied", "CSRValidationFailed", objection);
}

async function record(
  { kube, events, logger, mode }: NodeContext,
  csr: SigningRequest,
  decision: { type: string; reason: string; message: string },
  signal: AbortSignal,
): Promise<void> {
  if (decision.type === "Denied" && mode === "standalone") {
    // A cluster that comes from another cloud controller may have an approver with rules of its own.
    events.warning(csr, decision.reason, decision.message);
    return;
  }
  const { name, resourceVersion } = csr.metadata;
  const conditions = [{ ...decision, status: "True", lastUpdateTime: timestamp(Date.now()) }];
  const patch = { metadata: { resourceVersion }, status: { conditions } };
  await kube.mergePatch(signingRequests, { name }, patch, { subresource: "approval", signal });
  logger.info({ csr: name, requester: csr.spec.username, reason: decision.reason }, `${decision.type} a certificate`);
}
