import { expect, test } from "vitest";
import type { HetznerCluster } from "../../api/v1beta2/index.ts";
import { tokenCopiesOf } from "./token-copies.ts";

const hetznerSecretRef = {
  name: "hcloud",
  key: { hcloudToken: "api", hetznerRobotUser: "user", hetznerRobotPassword: "" },
};
const credentials = { token: "secret", robot: { user: "me", password: "pw" }, sshKeyName: undefined, shared: false };
const copies = (spec: object, shared = false) =>
  tokenCopiesOf({ metadata: {}, spec } as HetznerCluster, { ...credentials, shared });

test("a Secret named hcloud gives one copy, with the configured and the usual keys", () => {
  expect(copies({ hetznerSecretRef })).toEqual({
    hcloud: { api: "secret", user: "me", token: "secret", "robot-user": "me", "robot-password": "pw" },
  });
});

test("nothing is copied for a cluster that opts out, or from a shared identity", () => {
  expect(copies({ hetznerSecretRef, skipCreatingHetznerSecretInWorkloadCluster: true })).toEqual({});
  expect(copies({ identityRef: { name: "shared" } }, true)).toEqual({});
  expect(copies({ hetznerSecretRef, identityRef: { name: "shared" } }, true)).toEqual({});
});
