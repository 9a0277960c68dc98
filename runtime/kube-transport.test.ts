import dns from "node:dns";
import { once } from "node:events";
import { createServer } from "node:https";
import { connect } from "node:net";
import tls from "node:tls";
import { Worker } from "node:worker_threads";
import { afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { createAuthority, issueCertificate } from "../test/support/certificates.ts";
import { startHttpProxy } from "../test/support/http-proxy.ts";
import { KubeTransport } from "./kube-transport.ts";

const HOSTS = ["127.0.0.1", "api.cluster.test", "::ffff:7f00:1"];
const GET = { method: "GET", path: "/version" };
const POST = { method: "POST", path: "/things", body: { a: 1 } };
let [authority, serving] = [];

beforeAll(async () => {
  authority = await createAuthority();
  serving = await issueCertificate(authority, HOSTS);
});
beforeEach(() => {
  for (const name of ["http_proxy", "https_proxy", "all_proxy", "no_proxy"])
    for (const spelling of [name, name.toUpperCase()]) vi.stubEnv(spelling, "");
  resolveTo("127.0.0.1");
});
afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

/** No name is ever looked up. */
function resolveTo(...addresses) {
  const all = addresses.map((address) => ({ address, family: 4 }));
  vi.spyOn(dns, "lookup").mockImplementation((_name, ...rest) =>
    process.nextTick(rest.at(-1), null, ...(rest[0].all ? [all] : [addresses[0], 4])),
  );
}

async function serve({ pair = serving, reply = (response) => response.end("{}") } = {}) {
  const requests = [];
  const server = createServer(pair, (request, response) => (requests.push(request.method), reply(response)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { port: server.address().port, requests };
}

function transportTo(server, { tls: settings, ...options } = {}) {
  const credentials = async () => ({ headers: {}, tls: { ca: authority.cert, ...settings } });
  const transport = new KubeTransport({ connection: { server, credentials }, ...options });
  onTestFinished(() => transport.close());
  return transport;
}

async function withProxy() {
  const proxy = await startHttpProxy();
  onTestFinished(() => proxy.stop());
  vi.stubEnv("HTTPS_PROXY", proxy.url);
  return proxy;
}

describe("with HTTPS_PROXY", () => {
  test("requests share one tunnel", async () => {
    const [proxy, { port, requests }] = [await withProxy(), await serve()];
    const transport = transportTo(`https://api.cluster.test:${port}`);

    for (const request of [GET, POST]) await transport.json(request);

    expect([proxy.seen, requests]).toEqual([[`CONNECT api.cluster.test:${port}`], ["GET", "POST"]]);
  });

  test("the certificate is held to the target's address, or to tls-server-name", async () => {
    await withProxy();
    const { port } = await serve({ pair: await issueCertificate(authority, ["localhost", "127.0.0.1", "api.test"]) });
    const [sound, host] = [await serve(), "https://[::ffff:127.0.0.1]"];

    await transportTo(`${host}:${sound.port}`).json(GET);
    await transportTo(`${host}:${port}`, { tls: { servername: "api.test" } }).json(GET);
    await expect(transportTo(`${host}:${port}`).json(GET)).rejects.toThrow("does not match");
  });

  test.for([
    ["127.0.0.1", ""],
    ["api.cluster.test", "other.test, cluster.test"],
    ["api.cluster.test", ".test"],
    ["api.cluster.test", "*"],
    ["[::ffff:127.0.0.1]", "10.96.0.0/12,::ffff:7f00:0/104"],
  ])("%s is reached directly when NO_PROXY is %j", async ([host, noProxy]) => {
    const [proxy, { port }] = [await withProxy(), await serve()];
    vi.stubEnv("NO_PROXY", noProxy);
    await transportTo(`https://${host}:${port}`).json(GET);
    expect(proxy.seen).toEqual([]);
  });

  test("a write does not leave if leadership goes during the handshake", async () => {
    await withProxy();
    const { port, requests } = await serve();
    const check = vi.spyOn(tls, "checkServerIdentity");
    const transport = transportTo(`https://api.cluster.test:${port}`, {
      mayWrite: () => check.mock.calls.length === 0,
    });

    await expect(transport.json(POST)).rejects.toMatchObject({ reason: "Fenced" });
    expect(requests).toEqual([]);
  });

  test("a proxy's refusal is an error, and a bad value is named without being shown", async () => {
    const [proxy, { port }] = [await withProxy(), await serve()];
    const server = `https://api.cluster.test:${port}`;
    vi.stubEnv("HTTPS_PROXY", proxy.url.replace("pass", "wrong"));
    await expect(transportTo(server).json(POST)).rejects.toMatchObject({ status: 407 });

    vi.stubEnv("HTTPS_PROXY", "socks5://user:secret@127.0.0.1:1");
    expect(() => transportTo(server)).toThrow(/^(?!.*secret).*Correct HTTPS_PROXY/);
  });
});

test.for(["directly", "through a proxy"])("a CA that is an intermediate is trusted %s, and no other", async (way) => {
  if (way !== "directly") await withProxy();
  const [ours, sibling] = await Promise.all(["ours", "sibling"].map((name) => createAuthority(name, authority)));
  const { port } = await serve({ pair: await issueCertificate(ours, HOSTS) });
  const trusting = ({ cert }) => transportTo(`https://api.cluster.test:${port}`, { tls: { ca: cert } }).json(GET);

  expect(await trusting(ours)).toEqual({});
  await expect(trusting(sibling)).rejects.toMatchObject({ reason: "ConnectionFailed" });
});

test("a certificate for an IPv6 address passes on the releases of Node that refuse them all", async () => {
  vi.spyOn(tls, "checkServerIdentity").mockReturnValue(new Error("Cert does not contain a DNS name"));
  const [right, wrong] = [await serve(), await serve({ pair: await issueCertificate(authority, ["2001:db8::1"]) })];

  expect(await transportTo(`https://[::ffff:127.0.0.1]:${right.port}`).json(GET)).toEqual({});
  await expect(transportTo(`https://[::ffff:127.0.0.1]:${wrong.port}`).json(GET)).rejects.toThrow("DNS name");
});

test("a slow handshake succeeds although the name has a second address", async () => {
  // While this server's thread is blocked and its backlog is full, the kernel drops each new handshake's first packet.
  const code = `
    const { parentPort, workerData } = require("node:worker_threads");
    const server = require("node:http").createServer((_, response) => response.end("{}"));
    server.listen({ host: "127.0.0.1", port: 0, backlog: 1 }, () => {
      parentPort.postMessage(server.address().port);
      Atomics.wait(workerData, 0, 0);
    });`;
  const gate = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(code, { eval: true, workerData: gate });
  onTestFinished(() => worker.terminate());
  const [port] = await once(worker, "message");
  const fillers = [1, 2].map(() => connect(port, "127.0.0.1").on("error", () => {}));
  await Promise.all(fillers.map((socket) => once(socket, "connect")));
  resolveTo("127.0.0.1", "127.0.0.2");

  const reply = transportTo(`http://api.cluster.test:${port}`).json(GET);
  setTimeout(() => (Atomics.store(gate, 0, 1), Atomics.notify(gate, 0)), 400);

  expect(await reply).toEqual({});
});

describe("a 429", () => {
  const refusing = (times, seconds) => (response) =>
    response.writeHead(times-- > 0 ? 429 : 200, seconds === undefined ? {} : { "retry-after": seconds }).end("{}");

  test("is waited out as Retry-After says, for a write too", async () => {
    const { port, requests } = await serve({ reply: refusing(1, 1) });
    const startedMs = performance.now();

    await transportTo(`https://127.0.0.1:${port}`).json(POST);

    expect(requests).toEqual(["POST", "POST"]);
    expect(performance.now() - startedMs).toBeGreaterThan(990);
  });

  test.for([
    ["without Retry-After", undefined, 1],
    ["whose wait would pass the deadline", 31, 1],
    ["that never ends", 0, 11],
  ])("%s is thrown", async ([, seconds, sent]) => {
    const { port, requests } = await serve({ reply: refusing(Infinity, seconds) });
    await expect(transportTo(`https://127.0.0.1:${port}`).json(GET)).rejects.toMatchObject({ status: 429 });
    expect(requests).toHaveLength(sent);
  });

  test("is not followed by a write once leadership has gone", async () => {
    const { port, requests } = await serve({ reply: refusing(1, 0) });
    const transport = transportTo(`https://127.0.0.1:${port}`, { mayWrite: () => requests.length === 0 });
    await expect(transport.json(POST)).rejects.toMatchObject({ reason: "Fenced" });
    expect(requests).toEqual(["POST"]);
  });
});
