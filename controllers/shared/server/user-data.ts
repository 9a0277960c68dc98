import { isUtf8 } from "node:buffer";
import { gzipSync } from "node:zlib";
import { ready, stalled } from "../../../runtime/index.ts";
import type { Result } from "../conditions/index.ts";

export const USER_DATA_LIMIT_BYTES = 32_768;

/**
 * Bootstrap data as Hetzner takes it: unchanged whenever it fits. Only cloud-init unpacks gzip in base64, so nothing
 * else is ever compressed. Messages give sizes and never content.
 */
export function encodeUserData(data: Buffer, format: string | undefined): Result<string> {
  if (data.length === 0)
    return stalled(
      "BootstrapDataInvalid",
      'The bootstrap Secret has nothing under the key "value". See the bootstrap provider.',
    );
  if (data.length <= USER_DATA_LIMIT_BYTES && isUtf8(data)) return ready(data.toString("utf8"));
  const gzipped = data[0] === 0x1f && data[1] === 0x8b;
  // Some providers, Talos among them, give a format that says nothing, so the content decides.
  const forCloudInit =
    gzipped ||
    /^(## template: *jinja\s+)?(#cloud-config|#!|#cloud-boothook|Content-Type: multipart)/i.test(
      data.toString("latin1", 0, 200).trimStart(),
    );
  const size = `The bootstrap data has ${data.length} bytes, and Hetzner takes ${USER_DATA_LIMIT_BYTES} bytes of text.`;
  if (format === "ignition" || !forCloudInit)
    return stalled("BootstrapDataInvalid", `${size} Only data for cloud-init can be compressed. Make it smaller.`);
  const packed = (gzipped ? data : gzipSync(data, { level: 9 })).toString("base64");
  return packed.length <= USER_DATA_LIMIT_BYTES
    ? ready(packed)
    : stalled("BootstrapDataInvalid", `${size} Compressed, it still has ${packed.length}. Make it smaller.`);
}
