import type { Static } from "typebox";
import { choice, flag, object, optional } from "../schema.ts";
import { serviceController } from "./cloud-controller-service.ts";

const enabled = optional(flag("Turns the controller on. Off when absent."));

export const cloudController = object(
  "Controllers that caphz runs for the workload cluster, in place of a cloud controller manager inside it.",
  {
    node: optional(
      object("Gives each new Node its provider ID, addresses and topology labels.", {
        enabled,
        zoneLabel: optional(
          choice("What the label topology.kubernetes.io/zone holds.", ["Location", "Datacenter", "None"]),
        ),
        addressFamily: optional(choice("Which public addresses a Node gets.", ["ipv4", "ipv6", "dualstack"])),
      }),
    ),
    nodeLifecycle: optional(object("Taints Nodes of stopped servers and deletes those of deleted ones.", { enabled })),
    service: optional(serviceController),
    route: optional(object("Routes each Node's Pod range through the private network.", { enabled })),
    nodeIPAM: optional(object("Gives each Node a Pod range.", { enabled })),
    csrApproval: optional(
      object("Approves kubelet serving certificates that match their machine.", {
        enabled: optional(flag("Turns the controller on. On when absent, as in CAPH.")),
      }),
    ),
  },
);
export type CloudControllerSpec = Static<typeof cloudController>;
