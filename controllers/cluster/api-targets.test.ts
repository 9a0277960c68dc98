import { expect, test } from "vitest";
import { removableTargets } from "./api-targets.ts";

const PORT = 6443;
const target = (id, status, port = PORT) => ({
  type: "server",
  server: { id },
  health_status: status && [{ listen_port: port, status }],
});

test.for([
  ["all, once another is healthy", [target(1, "healthy"), target(2, "unknown"), target(3, "healthy")], [1, 2]],
  ["only the unhealthy until then", [target(1, "healthy"), target(2, "unhealthy"), target(3, "unhealthy")], [2]],
  ["none whose health is not known", [target(1, "unknown"), target(2), target(3)], []],
  ["none for health on another port", [target(1, "healthy"), target(3, "healthy", 80)], []],
  ["none when no other stays", [target(1, "unhealthy"), target(2, "healthy")], []],
  [
    "all, when a selector's member is healthy",
    [target(1, "healthy"), target(2), { type: "label_selector", targets: [target(3, "healthy")] }],
    [1, 2],
  ],
])("removes of the leaving targets %s", ([_which, targets, removable]) => {
  expect([...removableTargets({ targets }, new Set([1, 2]), PORT)]).toEqual(removable);
});
