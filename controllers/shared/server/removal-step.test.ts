import { expect, test } from "vitest";
import { nextRemovalStep } from "./removal-step.ts";

const NOW = 3_600_000;
const aServer = (others) => ({ status: "running", created: new Date(0).toISOString(), ...others });
const booting = (ageMs) => aServer({ status: "initializing", created: new Date(NOW - ageMs).toISOString() });
const usual = { server: aServer(), isFresh: true, readAtMs: NOW, settledAtMs: 0, nowMs: NOW };

test.for([
  ["a worker is deleted at once", {}, "delete"],
  ["nothing is deleted on an old read", { isFresh: false }, "await-read"],
  ["an old read does not prove absence", { server: undefined, isFresh: false }, "await-read"],
  ["a fresh read does", { server: undefined }, "finish"],
  ["but not while a create may turn up", { server: undefined, settledAtMs: NOW }, "read"],
  ["protection is never lifted", { server: aServer({ protection: { delete: true } }) }, "report-protection"],
  ["a server that is going is not deleted again", { server: aServer({ status: "deleting" }) }, "await-hetzner"],
  ["a boot is waited for", { server: booting(60_000) }, "await-hetzner"],
  ["but not for ever", { server: booting(200_000) }, "delete"],
  ["a successor is waited for", { awaitsSuccessor: true }, "await-successor"],
  ["but no longer than three minutes", { awaitsSuccessor: true, progress: { sinceMs: NOW - 180_000 } }, "delete"],
  ["a server with data is shut down first", { holdsData: true }, "shut-down"],
  ["it is given time to stop", { holdsData: true, progress: { shutdownAtMs: NOW - 59_000 } }, "read"],
  ["it goes once it is off", { holdsData: true, server: aServer({ status: "off" }) }, "delete"],
  ["it goes after a minute anyway", { holdsData: true, progress: { shutdownAtMs: NOW - 60_000 } }, "delete"],
])("%s", ([_name, observed, step]) => {
  expect(nextRemovalStep({ ...usual, ...observed }).do).toBe(step);
});
