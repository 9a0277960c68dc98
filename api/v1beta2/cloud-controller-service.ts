import type { Static } from "typebox";
import { choice, flag, integer, list, object, optional, text } from "../schema.ts";
import { resourceRef } from "./common.ts";

const word = { minLength: 1, maxLength: 63 };

const defaults = object("What applies to a Service that lacks the matching annotation.", {
  type: optional(text("Load balancer type. lb11 when absent.", word)),
  location: optional(text("Location of new load balancers. The cluster's first when absent.", word)),
  networkZone: optional(text("Network zone of new load balancers. location takes precedence.", word)),
  algorithm: optional(choice("How connections are spread.", ["round_robin", "least_connections"])),
  disableIPv6: optional(flag("Leaves the IPv6 address out of the Service's status.")),
  disablePrivateIngress: optional(flag("Leaves the private address out of the Service's status.")),
  disablePublicNetwork: optional(flag("Turns the public interface off.")),
  usePrivateIP: optional(flag("Reaches Nodes through the private network. When absent, only where that is needed.")),
  privateSubnetIPRange: optional(
    text("The subnet that load balancers join, such as 10.0.4.0/24.", {
      pattern: "^([0-9]{1,3}\\.){3}[0-9]{1,3}/[0-9]{1,2}$",
    }),
  ),
  usesProxyProtocol: optional(flag("Sends the PROXY protocol to the Nodes.")),
  healthCheck: optional(
    object("How Nodes are probed.", {
      intervalSeconds: optional(integer("Time between probes.", { minimum: 3, maximum: 60 })),
      timeoutSeconds: optional(integer("Time that one probe may take.", { minimum: 1, maximum: 60 })),
      retries: optional(integer("Failed probes before a Node is unhealthy.", { minimum: 1, maximum: 5 })),
    }),
  ),
});

export const serviceController = object("Gives each Service of type LoadBalancer a Hetzner load balancer.", {
  enabled: optional(flag("Turns the controller on. Off when absent.")),
  defaults: optional(defaults),
  allowedLoadBalancerNames: optional(
    list(
      "Existing load balancers that a Service may use by naming them. They are never deleted.",
      text("The name of a load balancer.", { minLength: 1, maxLength: 128 }),
      { maxItems: 100 },
    ),
  ),
  allowedCertificates: optional(
    list("Existing certificates that Services may use.", resourceRef("A certificate."), { maxItems: 100 }),
  ),
  maxLoadBalancers: optional(
    integer("The most load balancers that the cluster's Services may create. 20 when absent.", { minimum: 0 }),
  ),
});
export type ServiceControllerSpec = Static<typeof serviceController>;
