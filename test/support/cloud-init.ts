import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "./process.ts";
import { scratchFolder } from "./scratch.ts";

/** Runs `cloud-init schema` from `unpackedCloudInit()` on a file, which reads nothing else. Rejects with its findings. */
export function checkCloudConfig(unpacked: string, userData: string): Promise<string> {
  const file = join(scratchFolder("cloud-init"), "user-data");
  // Debian 12's validator does not render Jinja. Without expressions, rendering only drops the first line.
  if (/\{[{%#]/.test(userData)) return Promise.reject(new Error("The user data holds a Jinja expression"));
  writeFileSync(file, userData.replace(/^## template: jinja\n/, ""));
  const env = { PYTHONPATH: join(unpacked, "usr/lib/python3/dist-packages") };
  return run("/usr/bin/python3", [join(unpacked, "usr/bin/cloud-init"), "schema", "--config-file", file], { env });
}
