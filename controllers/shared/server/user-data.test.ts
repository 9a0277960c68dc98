import { randomBytes } from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { encodeUserData, USER_DATA_LIMIT_BYTES } from "./user-data.ts";

const sized = (start, bytes) => Buffer.from(start.padEnd(bytes, "secret "));
const unpack = ({ status }) => gunzipSync(Buffer.from(status, "base64"));

test.for(["#cloud-config\n", '{"ignition":', "version: v1alpha1\n"])("passes %j through up to the limit", (start) => {
  const data = sized(start, USER_DATA_LIMIT_BYTES);
  expect(encodeUserData(data, undefined)).toEqual({ state: "ready", status: data.toString() });
});

test.for(["#cloud-config\n", "## template: jinja\n#cloud-config\n", "#!/bin/sh\n", "Content-Type: multipart/mixed\n"])(
  "compresses %j from one byte over the limit",
  (start) => {
    const data = sized(start, USER_DATA_LIMIT_BYTES + 1);
    expect(unpack(encodeUserData(data, "cloud-config"))).toEqual(data);
  },
);

test("counts bytes, not characters", () => {
  const data = Buffer.from(`#cloud-config\n# ${"é".repeat(20_000)}`);
  expect(unpack(encodeUserData(data, undefined))).toEqual(data);
});

test("does not compress twice", () => {
  const data = Buffer.from("#cloud-config\n");
  expect(unpack(encodeUserData(gzipSync(data), "cloud-config"))).toEqual(data);
});

test.for([
  ["Ignition", sized('{"ignition":', 40_960), "ignition", /40960 bytes.*32768.*Only data for cloud-init/],
  ["Talos under a wrong format", sized("version: v1alpha1\n", 40_960), "cloud-config", /Only data for cloud-init/],
  ["what stays too large", Buffer.from(`#!secret${randomBytes(30_000).toString("hex")}`), undefined, /Compressed/],
  ["nothing", Buffer.alloc(0), undefined, /nothing under the key "value"/],
])("refuses %s without quoting it", ([_what, data, format, message]) => {
  const outcome = encodeUserData(data, format);
  expect(outcome).toMatchObject({ reason: "BootstrapDataInvalid", message: expect.stringMatching(message) });
  expect(outcome.message).not.toContain("secret");
});
