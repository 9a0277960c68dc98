import { expect, test } from "vitest";
import { ManualClock } from "../../test/support/manual-clock.ts";
import { CaphLeaders } from "./lease.ts";

function setUp() {
  const clock = new ManualClock();
  let handler;
  const source = { current: true, onChange: (each) => (handler = each) };
  const leaders = new CaphLeaders(source, clock);
  const see = (type, { ageMs = 0, ...spec } = {}) => {
    const renewTime = new Date(clock.now() - ageMs).toISOString();
    const metadata = { namespace: "caph-system", name: "hetzner.cluster.x-k8s.io" };
    handler({
      type,
      object: { metadata, spec: { holderIdentity: "a", leaseDurationSeconds: 15, renewTime, ...spec } },
    });
  };
  const leadsAfter = async (ms) => {
    await clock.advance(ms);
    return leaders.namespaces.length > 0;
  };
  return { source, see, leadsAfter };
}

test("CAPH leads until its Lease has been still for a term, whatever its own clock says", async () => {
  const { see, leadsAfter } = setUp();
  see("added", { ageMs: 600_000 });
  expect(await leadsAfter(14_000)).toBe(true);
  see("updated", { ageMs: 7_200_000 });
  expect([await leadsAfter(14_000), await leadsAfter(1000)]).toEqual([true, false]);
});

test("the gap between two of CAPH's replicas is no invitation", async () => {
  const { see, leadsAfter } = setUp();
  see("added");
  see("updated", { holderIdentity: "", leaseDurationSeconds: 1 });
  expect([await leadsAfter(5000), await leadsAfter(10_000)]).toEqual([true, false]);
});

test("a Lease from long ago delays nothing", async () => {
  const { see, leadsAfter } = setUp();
  see("added", { ageMs: 7_200_000 });
  expect(await leadsAfter(0)).toBe(false);
});

test("a broken watch is not taken for silence", async () => {
  const { source, see, leadsAfter } = setUp();
  see("added");
  source.current = false;
  expect(await leadsAfter(60_000)).toBe(true);
  source.current = true;
  expect(await leadsAfter(15_000)).toBe(false);
});
