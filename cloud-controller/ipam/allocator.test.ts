import fc from "fast-check";
import { expect, test } from "vitest";
import { overlap, parseRange, within } from "../../lib/ip-range.ts";
import { Allocator, ipamProblem } from "./allocator.ts";

const settings = { podCIDRs: ["10.244.0.0/22"], serviceCIDRs: [], maskSize: {} };

test("a freed block comes last, and a Node that asks twice gets the same one", () => {
  const allocator = new Allocator(settings);
  expect([allocator.allocate("a"), allocator.allocate("a")]).toEqual([["10.244.0.0/24"], ["10.244.0.0/24"]]);
  allocator.release("a");
  const next = ["b", "c", "d", "e", "f"].map((node) => allocator.allocate(node)?.[0]);
  expect(next).toEqual(["10.244.1.0/24", "10.244.2.0/24", "10.244.3.0/24", "10.244.0.0/24", undefined]);
});

test("hands out exactly the blocks that overlap nothing, whatever sizes the Nodes already have", () => {
  const cidr = fc
    .tuple(fc.nat(20), fc.nat(255), fc.integer({ min: 21, max: 28 }))
    .map(([c, d, bits]) => `10.244.${c}.${d}/${bits}`);
  const property = fc.property(fc.array(cidr, { maxLength: 6 }), cidr, (existing, services) => {
    const allocator = new Allocator({ podCIDRs: ["10.244.0.0/20"], serviceCIDRs: [services], maskSize: {} });
    existing.forEach((each, index) => allocator.occupy(`old-${index}`, [each]));
    const all = Array.from({ length: 16 }, (_, index) => `10.244.${index}.0/24`);
    const free = all.filter(
      (block) => ![...existing, services].some((each) => overlap(parseRange(each), parseRange(block))),
    );
    expect(all.concat("one more").flatMap((node) => allocator.allocate(node) ?? [])).toEqual(free);
  });
  fc.assert(property, { seed: 1 });
});

test("a Node with a range wider than the cluster's keeps no other Node from a block", () => {
  const allocator = new Allocator(settings);
  expect(allocator.occupy("greedy", ["10.0.0.0/8"])).toEqual(["10.0.0.0/8"]);
  expect(allocator.allocate("a")).toEqual(["10.244.0.0/24"]);
});

test("no block is held twice and none is lost, in whatever order Nodes come and go", () => {
  const property = fc.property(fc.array(fc.nat(6), { maxLength: 60 }), (steps) => {
    const allocator = new Allocator(settings);
    const held = new Map<string, string>();
    for (const node of steps.map(String)) {
      if (held.delete(node)) allocator.release(node);
      else {
        const [block] = allocator.allocate(node) ?? [];
        expect(block === undefined).toBe(held.size === 4);
        expect([...held.values()]).not.toContain(block);
        if (block) held.set(node, block);
      }
    }
  });
  fc.assert(property, { seed: 1 });
});

test("a wide IPv6 range needs no table of its blocks", () => {
  const [block = ""] =
    new Allocator({ ...settings, podCIDRs: ["fd00::/8"], serviceCIDRs: ["fd00::/16"] }).allocate("a") ?? [];
  expect(block).toBe("fd01::/64");
  expect(within(parseRange(block), parseRange("fd00::/8"))).toBe(true);
});

test("says what is wrong with the ranges", () => {
  expect(ipamProblem(settings)).toBeUndefined();
  expect(ipamProblem({ ...settings, maskSize: { ipv4: 20 } })).toMatch(/smaller than the block/);
  for (const podCIDRs of [[], ["nonsense"], ["10.0.0.0/16", "10.1.0.0/16"]]) {
    expect(ipamProblem({ ...settings, podCIDRs })).toMatch(/one of each address family/);
  }
});
