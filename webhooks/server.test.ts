import { rmSync } from "node:fs";
import { request } from "node:https";
import { expect, onTestFinished, test } from "vitest";
import { anObject, machineSpec } from "../test/support/api-samples.ts";
import { createAuthority, issueCertificate, writeKeyPair } from "../test/support/certificates.ts";
import { eventually } from "../test/support/eventually.ts";
import { admissionPath } from "./paths.ts";
import { startWebhookServer } from "./server.ts";

const VALIDATE = admissionPath("validate", "v1beta2", "HetznerMachine");
const logger = { info() {}, warn() {}, error() {} };
const review = (fields) => ({
  apiVersion: "admission.k8s.io/v1",
  kind: "AdmissionReview",
  request: { uid: "u", operation: "CREATE", ...fields },
});
const good = review({ object: anObject("HetznerMachine", machineSpec) });

async function start(options = {}) {
  const authority = await createAuthority();
  const certDir = writeKeyPair(await issueCertificate(authority));
  const server = await startWebhookServer({ host: "127.0.0.1", port: 0, certDir, logger, ...options });
  onTestFinished(() => server.close());
  const post = (path, body, { ca = authority.cert, headers = {} } = {}) =>
    new Promise((resolve, reject) => {
      const target = { host: "127.0.0.1", port: server.port, path, method: "POST", ca, agent: false };
      request({ ...target, headers: { "content-type": "application/json", ...headers } }, (reply) => {
        reply
          .toArray()
          .then(
            (chunks) => resolve({ status: reply.statusCode, ...JSON.parse(Buffer.concat(chunks).toString()) }),
            reject,
          );
      })
        .on("error", reject)
        .end(typeof body === "string" ? body : JSON.stringify(body));
    });
  return { server, certDir, post };
}

test("refuses with HTTP 200, naming the field and the fix", async () => {
  const { post } = await start();
  const reply = await post(VALIDATE, review({ object: anObject("HetznerMachine", { ...machineSpec, imageID: 1 }) }));
  const status = { code: 422, message: "spec.imageID: is set along with imageName. Keep one of them." };
  expect(reply).toMatchObject({ status: 200, kind: "AdmissionReview", response: { uid: "u", allowed: false, status } });
});

test("answers malformed and oversized reviews with 4xx, counts them, and goes on serving", async () => {
  const seen = [];
  const { post } = await start({ observeRequest: (path) => (code) => seen.push([path, code]) });
  const deep = JSON.stringify(review({ object: "here" })).replace('"here"', "[".repeat(1e5) + "]".repeat(1e5));
  const bodies = [
    "",
    "{",
    "null",
    "[]",
    deep,
    review({}),
    review({ operation: "UPDATE", object: good.request.object }),
  ];

  for (const body of bodies) expect((await post(VALIDATE, body)).status).toBe(400);
  expect((await post(VALIDATE, "", { headers: { "content-length": 8 * 2 ** 20 } })).status).toBe(413);
  expect((await post("/convert", good)).status).toBe(400);
  expect((await post("/elsewhere", good)).status).toBe(404);
  expect((await post(VALIDATE, good)).response.allowed).toBe(true);

  const expected = [...bodies.map(() => [VALIDATE, 400]), [VALIDATE, 413], ["/convert", 400], [VALIDATE, 200]];
  await eventually(() => expect(seen).toEqual(expected));
});

test("converts a list above 1 MiB of mixed versions, and fails a version that it does not serve", async () => {
  const { post } = await start();
  const objects = Array.from({ length: 600 }, (_, index) =>
    anObject("HCloudMachine", machineSpec, index % 2 ? "v1beta1" : "v1beta2", {
      name: `m${index}`,
      annotations: { a: "x".repeat(2000) },
    }),
  );
  const convertTo = async (desiredAPIVersion) => {
    const body = {
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "ConversionReview",
      request: { uid: "u", desiredAPIVersion, objects },
    };
    return (await post("/convert", body)).response;
  };
  const { apiVersion } = objects[0];

  expect((await convertTo(apiVersion)).convertedObjects).toEqual(objects.map((object) => ({ ...object, apiVersion })));
  expect((await convertTo("a/v9")).result).toEqual({ status: "Failure", message: 'caphz does not serve "a/v9"' });
});

test("keeps its certificate through a broken renewal, and takes up a good one", async () => {
  const reads = [];
  const { post, certDir } = await start({ certPollIntervalMs: 20, observeCertificateRead: (ok) => reads.push(ok) });
  const authority = await createAuthority();
  const renewed = await issueCertificate(authority);

  writeKeyPair({ cert: renewed.cert, key: authority.key }, certDir);
  await eventually(() => expect(reads).toContain(false));
  expect((await post(VALIDATE, good)).status).toBe(200);

  writeKeyPair(renewed, certDir);
  await eventually(async () => expect((await post(VALIDATE, good, { ca: authority.cert })).status).toBe(200));
});

test("stops listening when closed, and does not start without a certificate", async () => {
  const { server, certDir } = await start();
  expect(server.isListening()).toBe(true);
  await server.close();
  expect(server.isListening()).toBe(false);

  rmSync(`${certDir}/tls.key`);
  await expect(startWebhookServer({ host: "127.0.0.1", port: 0, certDir, logger })).rejects.toThrow(
    `${certDir}/tls.key`,
  );
});
