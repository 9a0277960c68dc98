import { describe, expect, test } from "vitest";
import { candidatesFor, locationsFor } from "./choice.ts";

const NOW = Date.parse("2027-01-01T00:00:00Z");

function aType(name, price, { locations = ["fsn1", "nbg1"], endsAt, ...size } = {}) {
  const deprecation = endsAt ? { unavailable_after: endsAt } : null;
  return {
    name,
    cores: 2,
    memory: 4,
    disk: 40,
    architecture: "x86",
    cpu_type: "shared",
    ...size,
    locations: locations.map((location) => ({ name: location, available: false, deprecation })),
    prices: price ? locations.map((location) => ({ location, price_hourly: { net: price } })) : [],
  };
}

const TYPES = [
  aType("large", "0.1000", { cores: 8, memory: 32, disk: 240, cpu_type: "dedicated" }),
  aType("unpriced", undefined),
  aType("small", "0.0090"),
  aType("arm", "0.0080", { architecture: "arm", locations: ["nbg1"] }),
  aType("ending", "0.0010", { endsAt: "2027-02-01T00:00:00Z" }),
  aType("ended", "0.0010", { endsAt: "2026-12-01T00:00:00Z" }),
];
const choices = (choice, locations = ["nbg1"]) =>
  candidatesFor(choice, TYPES, locations, NOW).map(({ type, location }) => `${type.name}@${location}`);

describe("candidatesFor", () => {
  test("tries every named type in a location before the next location, whatever `available` says", () => {
    const choice = { type: "Large", fallbackTypes: ["arm", "large", "unknown"] };
    expect(choices(choice, ["fsn1", "nbg1"])).toEqual(["large@fsn1", "large@nbg1", "arm@nbg1"]);
  });

  test("keeps a named type that is deprecated until its last day", () => {
    expect(choices({ type: "ended", fallbackTypes: ["ending"] })).toEqual(["ending@nbg1"]);
  });

  test.for([
    [{}, ["arm", "small", "large", "unpriced"]],
    [{ minCPU: 8 }, ["large"]],
    [{ minMemoryGB: 33 }, []],
    [{ minDiskGB: 41 }, ["large"]],
    [{ architectures: ["x86"], cpuType: "shared" }, ["small", "unpriced"]],
    [{ maxHourlyPrice: "0.009" }, ["arm", "small"]],
  ])("meets %j with current types, cheapest first", ([requirements, names]) => {
    expect(choices({ requirements })).toEqual(names.map((name) => `${name}@nbg1`));
  });

  test("puts named types before cheaper ones that meet the requirements", () => {
    const requirements = { maxHourlyPrice: "0.05" };
    expect(choices({ type: "small", requirements })).toEqual(["small@nbg1", "arm@nbg1"]);
  });
});

describe("locationsFor", () => {
  const placement = { failureDomain: undefined, domains: ["nbg1", "hel1", "fsn1"], fallbackLocations: [] };
  const anywhere = () => true;

  test("never leaves a failure domain", () => {
    const pinned = { ...placement, failureDomain: "hel1", fallbackLocations: ["fsn1"] };
    expect(locationsFor("a", pinned, anywhere)).toEqual(["hel1"]);
    expect(locationsFor("a", pinned, (name) => name !== "hel1")).toEqual([]);
  });

  test("picks among the sorted domains by the CRC-32 of the name", () => {
    // The check value of CRC-32 is 0xCBF43926, which leaves 2 when divided by 3.
    expect(locationsFor("123456789", placement, anywhere)).toEqual(["nbg1"]);
  });

  test("adds the reachable fallbacks once each", () => {
    const wide = { ...placement, domains: ["fsn1"], fallbackLocations: ["ash", "hel1", "fsn1"] };
    expect(locationsFor("a", wide, (name) => name !== "ash")).toEqual(["fsn1", "hel1"]);
  });
});
