import type { Static } from "typebox";
import type { ApiObject } from "../object.ts";
import { choice, list, object, optional, text, textMap } from "../schema.ts";
import { commonStatus, secretKeys } from "./common.ts";

const selector = object("Selects namespaces by their labels. {} selects all of them.", {
  matchLabels: optional(textMap("Labels that the namespace must have.")),
  matchExpressions: optional(
    list(
      "Requirements that must all hold.",
      object("A requirement on one label.", {
        key: text("The label's key.", { minLength: 1 }),
        operator: choice("How the label relates to values.", ["In", "NotIn", "Exists", "DoesNotExist"]),
        values: optional(list("Values for In and NotIn.", text("A label value."))),
      }),
    ),
  ),
});
export type LabelSelector = Static<typeof selector>;

export const identitySpec = object("Credentials that clusters in several namespaces share.", {
  secretRef: object("The Secret that holds the API token.", {
    name: text("Name of the Secret.", { minLength: 1, maxLength: 253 }),
    namespace: text("Namespace of the Secret.", { minLength: 1, maxLength: 63 }),
    key: secretKeys,
  }),
  allowedNamespaces: optional(
    object("Namespaces whose clusters may use the identity: those listed and those selected. None by default.", {
      list: optional(list("Namespaces by name.", text("A namespace.", { minLength: 1, maxLength: 63 }))),
      selector: optional(selector),
    }),
  ),
});
export type HetznerClusterIdentitySpec = Static<typeof identitySpec>;

export const identityStatus = object("Whether the credentials can be used.", commonStatus);
export type HetznerClusterIdentityStatus = Static<typeof identityStatus>;

export type HetznerClusterIdentity = ApiObject<HetznerClusterIdentitySpec, HetznerClusterIdentityStatus>;
