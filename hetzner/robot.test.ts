import { expect } from "vitest";
import { type Session, test } from "../test/support/simulator-session.ts";
import { Robot } from "./robot.ts";

function robotOf({ simulator, clock }: Session) {
  return new Robot({ clock, endpoint: simulator.robotUrl, userAgent: "test", signal: new AbortController().signal });
}

test("clusters with the same credentials share one list, and an empty account is an empty list", async ({ api }) => {
  const [robot, credentials] = [robotOf(api), api.simulator.robot.addAccount()];
  const lists = await Promise.all([1, 2, 3].map(() => robot.account({ ...credentials }).servers(60_000)));
  expect(lists).toEqual([[], [], []]);
  expect(api.simulator.robot.requests).toHaveLength(1);

  const { server_number } = credentials.addServer();
  api.clock.advance(61_000);
  expect(await robot.account(credentials).servers(60_000)).toMatchObject([{ server_number }]);
});

test("clusters with bad passwords never lock out the others", async ({ api }) => {
  const [robot, good] = [robotOf(api), api.simulator.robot.addAccount()];
  const { server_number } = good.addServer();
  await robot.account(good).servers(0);
  const bad = ["a", "a", "b", "c", "d"].map((password) => robot.account({ user: good.user, password }));

  const codes = await Promise.all(bad.map((account) => account.read(1).catch((error) => error.code)));

  expect(codes.map((code) => code.replace("robot_", "")).join()).toBe(
    "unauthorized,unauthorized,unauthorized,login_deferred,login_deferred",
  );
  expect(api.simulator.robot.lockedOut).toBe(false);
  expect(await robot.account(good).read(server_number)).toBeDefined();
  api.clock.advance(24 * 3_600_000);
  await expect(bad[0]?.read(1)).rejects.toMatchObject({ code: "robot_unauthorized" });
  expect(api.simulator.robot.requests.filter(({ status }) => status === 401)).toHaveLength(2);
});

test("stays under Robot's hourly limit however often it is asked", async ({ api }) => {
  const account = robotOf(api).account(api.simulator.robot.addAccount());
  for (let second = 0; second < 3600; second += 5) {
    await account.read(1).catch(() => undefined);
    api.clock.advance(5000);
  }
  expect(api.simulator.robot.requests.length).toBeGreaterThan(100);
  expect(api.simulator.robot.requests.length).toBeLessThanOrEqual(150);
});

test("a limit or maintenance is an error and never absence, and a limit pauses the endpoint", async ({ api }) => {
  const { robot } = api.simulator;
  const account = robotOf(api).account(robot.addAccount());
  robot.maintenance = true;
  await expect(account.read(1)).rejects.toMatchObject({ status: 503 });
  robot.maintenance = false;
  robot.limits["GET /server/{n}"] = 0;
  for (const _ of [1, 2]) await expect(account.read(1)).rejects.toMatchObject({ code: "robot_rate_limited" });
  expect(robot.requests).toHaveLength(2);
});
