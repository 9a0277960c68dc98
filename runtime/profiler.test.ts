import { expect, test } from "vitest";
import { profilerHandler } from "./profiler.ts";

test.for([
  ["10.0.0.7", "localhost:6060"],
  ["127.0.0.1", "example.com:6060"],
])("a heap snapshot is refused to %s asking for %s", async ([remoteAddress, host]) => {
  const reply = await profilerHandler()(new URL("http://localhost/debug/pprof/heap"), {
    socket: { remoteAddress },
    headers: { host },
  });
  expect(reply.status).toBe(403);
});
