import { expect, test } from "vitest";
import { createLogger } from "../../../runtime/index.ts";
import { ManualClock } from "../../../test/support/manual-clock.ts";
import { Caches } from "./caches.ts";
import { CredentialStore } from "./credentials.ts";

test("a change of one Secret looks at the clusters that use it, and at no other", async ({ signal }) => {
  const lookedAt = new Set();
  const aCluster = (index) => {
    const spec = index === 7 ? { identityRef: { name: "shared" } } : { hetznerSecretRef: { name: "token", key: {} } };
    return {
      metadata: { namespace: `team-${index}`, name: "prod" },
      get spec() {
        lookedAt.add(index);
        return spec;
      },
    };
  };
  const objects = {
    HetznerCluster: Array.from({ length: 200 }, (_, index) => aCluster(index)),
    Namespace: [{ metadata: { name: "team-7" } }],
    HetznerClusterIdentity: [
      {
        metadata: { name: "shared" },
        spec: { secretRef: { namespace: "team-3", name: "token" }, allowedNamespaces: { list: ["team-7"] } },
      },
    ],
  };
  const secretsWatched = Promise.withResolvers();
  const kube = {
    async *pages({ kind }) {
      yield { items: objects[kind] ?? [], resourceVersion: "1" };
    },
    watch({ kind }, _options, onEvent) {
      if (kind === "Secret") secretsWatched.resolve(onEvent);
      return new Promise(() => {});
    },
  };
  const logger = createLogger({ level: "error" });
  const caches = new Caches({ kube, clock: new ManualClock(), logger, options: { featureGates: {} } }, {});
  const woken = [];
  new CredentialStore(kube, caches).onChange(({ metadata }) => woken.push(metadata.namespace));
  void caches.run(signal);
  const [send] = await Promise.all([secretsWatched.promise, caches.synced()]);
  woken.length = 0;
  lookedAt.clear();

  for (const name of ["other", "token"]) send({ type: "ADDED", object: { metadata: { namespace: "team-3", name } } });

  expect(woken).toEqual(["team-3", "team-7"]);
  expect([...lookedAt].filter((index) => ![3, 7].includes(index))).toEqual([]);
});
