import { ours } from "../../../controllers/shared/objects/index.ts";
import { machines, type Manifest } from "../resources.ts";
import { Handle, ownedBy, type TestMachine } from "./cluster.ts";
import { setConditions } from "./pool.ts";

/** Does what a MachineHealthCheck does about a Machine whose Node is not ready. */
export async function reportUnhealthy(machine: TestMachine, strategy: object): Promise<Handle<Manifest>> {
  const { kube, namespace, name } = machine;
  await setConditions(machine, name, { HealthCheckSucceeded: "False", NodeHealthy: "False" });
  const owner = await kube.get(machines, machine);
  const metadata = { namespace, name, labels: owner?.metadata.labels, ownerReferences: owner && ownedBy(owner) };
  const resource = ours<Manifest>("HetznerRemediation");
  await kube.create(resource, { metadata, spec: { strategy } });
  return new Handle(kube, resource, namespace, name);
}
