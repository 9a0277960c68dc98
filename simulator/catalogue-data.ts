import type { ServerTypeOptions } from "./types.ts";
import type { Location } from "./wire.ts";

type Place = [name: string, city: string, country: string, zone: string, latitude: number, longitude: number];

const places: Place[] = [
  ["fsn1", "Falkenstein", "DE", "eu-central", 50.48, 12.37],
  ["nbg1", "Nuremberg", "DE", "eu-central", 49.45, 11.08],
  ["hel1", "Helsinki", "FI", "eu-central", 60.17, 24.94],
  ["ash", "Ashburn, VA", "US", "us-east", 39.05, -77.49],
  ["hil", "Hillsboro, OR", "US", "us-west", 45.54, -122.95],
  ["sin", "Singapore", "SG", "ap-southeast", 1.28, 103.83],
];

export const locations: Location[] = places.map(([name, city, country, zone, latitude, longitude], index) => ({
  id: index + 1,
  name,
  description: city,
  country,
  city,
  latitude,
  longitude,
  network_zone: zone,
}));

export const datacenters: Record<string, string> = {
  fsn1: "fsn1-dc14",
  nbg1: "nbg1-dc3",
  hel1: "hel1-dc2",
  ash: "ash-dc1",
  hil: "hil-dc1",
  sin: "sin-dc1",
};

/** Prices outside Europe, as a multiple of the European one. These are guesses. */
export const surcharges: Record<string, number> = { ash: 1.1, hil: 1.1, sin: 1.6 };

type Size = [name: string, cores: number, memory: number, disk: number, monthlyPrice: number];

function family(shared: Omit<ServerTypeOptions, "name">, sizes: Size[]): ServerTypeOptions[] {
  return sizes.map(([name, cores, memory, disk, monthlyPrice]) => ({
    ...shared,
    name,
    cores,
    memory,
    disk,
    monthlyPrice,
  }));
}

const europe = ["fsn1", "nbg1", "hel1"];

/** The prices are Hetzner's net euros a month in Europe, as of August 2026. */
export const serverTypes: ServerTypeOptions[] = [
  ...family({ locations: europe }, [
    ["cx23", 2, 4, 40, 5.49],
    ["cx33", 4, 8, 80, 8.49],
    ["cx43", 8, 16, 160, 15.99],
    ["cx53", 16, 32, 320, 29.49],
  ]),
  ...family({ locations: [...europe, "sin"] }, [
    ["cpx22", 2, 4, 80, 19.49],
    ["cpx32", 4, 8, 160, 35.49],
    ["cpx42", 8, 16, 320, 69.49],
    ["cpx52", 12, 24, 480, 100.49],
    ["cpx62", 16, 32, 640, 129.99],
  ]),
  ...family({ locations: europe, architecture: "arm" }, [
    ["cax11", 2, 4, 40, 5.99],
    ["cax21", 4, 8, 80, 10.49],
    ["cax31", 8, 16, 160, 20.99],
    ["cax41", 16, 32, 320, 40.99],
  ]),
  ...family({ dedicated: true }, [
    ["ccx13", 2, 8, 80, 42.99],
    ["ccx23", 4, 16, 160, 85.99],
    ["ccx33", 8, 32, 240, 138.49],
    ["ccx43", 16, 64, 360, 275.99],
    ["ccx53", 32, 128, 600, 533.49],
    ["ccx63", 48, 192, 960, 853.49],
  ]),
];

export const loadBalancerTypes = [
  { name: "lb11", targets: 25, services: 5, certificates: 10, connections: 10_000, monthlyPrice: 7.49 },
  { name: "lb21", targets: 75, services: 15, certificates: 25, connections: 20_000, monthlyPrice: 21.49 },
  { name: "lb31", targets: 150, services: 30, certificates: 50, connections: 40_000, monthlyPrice: 42.99 },
];

export const systemImages = [
  "ubuntu-22.04",
  "ubuntu-24.04",
  "ubuntu-26.04",
  "debian-12",
  "debian-13",
  "rocky-9",
  "alma-9",
];
