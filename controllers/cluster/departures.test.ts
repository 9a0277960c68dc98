import { expect, test } from "vitest";
import { ownerLabels } from "../../hetzner/ownership.ts";
import { createLogger, KubeError, Registry } from "../../runtime/index.ts";
import { ManualClock } from "../../test/support/manual-clock.ts";
import { Caches } from "../shared/framework/index.ts";
import { Departures } from "./departures.ts";

test("a machine that a restore of etcd has lost does not count as deleted", async ({ signal }) => {
  const aMachine = (name) => ({ metadata: { namespace: "team", name, uid: name }, spec: {} });
  let stored = [aMachine("deleted"), aMachine("lost")];
  const watched = Promise.withResolvers();
  const kube = {
    async *pages({ kind }) {
      yield { items: kind === "HetznerMachine" ? stored : [], resourceVersion: "1" };
    },
    watch: ({ kind }, _options, send) =>
      new Promise((_resolve, fail) => kind === "HetznerMachine" && watched.resolve({ send, fail })),
  };
  const clock = new ManualClock();
  const manager = {
    kube,
    clock,
    logger: createLogger({ level: "error" }),
    registry: new Registry(),
    options: { featureGates: {} },
  };
  const caches = new Caches(manager, {});
  const departures = new Departures({ ...manager, caches, hooks: { hold: () => undefined } });
  departures.controller();
  void caches.run(signal);
  const { send, fail } = await watched.promise;

  send({ type: "DELETED", object: aMachine("deleted") });
  stored = [];
  fail(new KubeError(410, "Expired", "too old resource version"));
  await clock.advance(60_000);

  const covers = (name) => {
    const labels = ownerLabels(
      { id: "0123456789abcdef", namespace: "team", name: "prod" },
      { kind: "HetznerMachine", name },
    );
    return departures.covers({ metadata: {} }, { labels, created: "2020-01-01T00:00:00Z" });
  };
  expect(caches.infraMachines.HetznerMachine.size).toBe(0);
  expect([covers("deleted"), covers("lost")]).toEqual([true, false]);
});
