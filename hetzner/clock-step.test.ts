import { expect, onTestFinished, vi } from "vitest";
import { systemClock } from "../lib/clock.ts";
import { aServerOf, labelsOf, test } from "../test/support/project-client.ts";

const TWO_HOURS_MS = 2 * 3_600_000;

function stepDate(byMs) {
  const real = Date.now.bind(Date);
  const spy = vi.spyOn(Date, "now").mockImplementation(() => real() + byMs);
  onTestFinished(() => spy.mockRestore());
}

test("requests leave after the date is set back", { timeout: 15_000 }, async ({ world: { open, fill, caller } }) => {
  const { servers } = open({ clock: systemClock });
  await servers.load(caller);
  fill(1);

  stepDate(-TWO_HOURS_MS);
  await servers.load(caller, 0);

  expect(servers.size).toBe(1);
});

test("a date that is set forward ends no doubt about a create, and no pause", async ({ world }) => {
  const { cloud, open, caller } = world;
  const { servers, networks, once } = open({ clock: systemClock });
  cloud.faults.dropReply("POST /servers");
  await expect(once.create(servers, aServerOf("worker"), caller)).rejects.toMatchObject({ unclear: true });
  cloud.faults.fail("GET /networks", { code: "unauthorized" });
  await expect(networks.load(caller)).rejects.toMatchObject({ code: "unauthorized" });

  stepDate(TWO_HOURS_MS);

  expect(await once.confirm({ labels: labelsOf("worker"), intents: [] }, [servers], caller)).toBeGreaterThan(0);
  await expect(networks.load(caller)).rejects.toMatchObject({ code: "unauthorized" });
});
