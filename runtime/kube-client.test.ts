import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { KubeClient, secrets } from "./index.ts";

const ref = { namespace: "ns", name: "a" };
const watching = { resourceVersion: "1", idleDeadlineMs: 5000, timeoutSeconds: 5 };

/** For the replies that a healthy API server never gives. */
async function clientOf(reply, options) {
  const requests = [];
  const server = createServer((request, response) => (requests.push(request.method), reply(response, request)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const connection = { server: `http://127.0.0.1:${server.address().port}`, credentials: async () => ({}) };
  const kube = new KubeClient({ connection, ...options });
  onTestFinished(() => (kube.close(), server.close()));
  return { kube, requests };
}

test("a reply that stalls halfway meets the deadline", async () => {
  const { kube } = await clientOf((response) => response.write("{"), { deadlineMs: 50 });
  await expect(kube.get(secrets, ref)).rejects.toMatchObject({ reason: "Timeout" });
});

test("oversized replies and watch events are cut off", async () => {
  const { kube } = await clientOf((response) => response.write("x".repeat(2000)), { maxResponseBytes: 1000 });
  await expect(kube.list(secrets)).rejects.toMatchObject({ reason: "TooLarge" });
  await expect(kube.watch(secrets, watching, () => undefined)).rejects.toMatchObject({ reason: "TooLarge" });
});

test("a page that is too large is halved, and no item is lost", async () => {
  const items = Array.from({ length: 20 }, (_, index) => ({
    metadata: { name: `s${index}`, annotations: { filler: "x".repeat(index < 10 ? 0 : 300) } },
  }));
  const page = (response, { url }) => {
    const query = new URLSearchParams(url.split("?")[1]);
    const from = Number(query.get("continue"));
    const to = from + Number(query.get("limit"));
    const metadata = { resourceVersion: "1", continue: to < items.length ? String(to) : undefined };
    response.end(JSON.stringify({ metadata, items: items.slice(from, to) }));
  };
  const { kube } = await clientOf(page, { maxResponseBytes: 1000 });
  expect(await kube.list(secrets, { pageSize: 8 })).toMatchObject(items);
});

test("a proxy's 404 or an empty reply is not absence, and its body stays out of the error", async () => {
  const { kube } = await clientOf((response, { url }) => response.writeHead(url.endsWith("/a") ? 404 : 200).end("{}"));
  await expect(kube.get(secrets, ref)).rejects.toThrow(/secrets\/a: HTTP 404$/);
  await expect(kube.list(secrets)).rejects.toMatchObject({ reason: "Malformed" });
});

test("watch events may be split anywhere, even inside a character", async () => {
  const bytes = Buffer.from(`${JSON.stringify({ type: "ADDED", object: { metadata: { name: "é" } } })}\n`.repeat(2));
  const { kube } = await clientOf(async (response) => {
    const cut = bytes.indexOf("é") + 1;
    response.write(bytes.subarray(0, cut));
    await sleep(10);
    response.end(bytes.subarray(cut));
  });
  const names = [];
  await kube.watch(secrets, watching, ({ object }) => names.push(object.metadata.name));
  expect(names).toEqual(["é", "é"]);
});

test("no write leaves once the fence is down, even if it fell while connecting", async () => {
  let asked = 0;
  const { kube, requests } = await clientOf((response) => response.end('{"metadata":{}}'), {
    mayWrite: () => asked++ === 0,
  });
  await expect(kube.mergePatch(secrets, ref, {})).rejects.toMatchObject({ reason: "Fenced" });
  await expect(kube.delete(secrets, ref)).rejects.toMatchObject({ reason: "Fenced" });
  await kube.get(secrets, ref);
  expect(requests).toEqual(["GET"]);
});

test.for(["", "..", "a/b"])("the name %j reaches no other path", async (name) => {
  const { kube, requests } = await clientOf((response) => response.end("{}"));
  await expect(kube.delete(secrets, { namespace: "ns", name })).rejects.toMatchObject({ reason: "InvalidName" });
  expect(requests).toEqual([]);
});
