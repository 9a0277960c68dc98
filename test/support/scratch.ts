import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

let root: string | undefined;

function createRoot(): string {
  const folder = mkdtempSync(join(tmpdir(), "caphz-"));
  if (process.env.CAPHZ_KEEP_LOGS) {
    console.error(`Logs are kept in ${folder}`);
    return folder;
  }
  process.once("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  // A killed process runs no exit handler, but its end of this pipe closes.
  const sweeper = spawn("sh", ["-c", 'read _; [ -d "$0" ] && sleep 1 && rm -rf "$0"', folder], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  sweeper.unref();
  (sweeper.stdin as Socket).unref();
  return folder;
}

/** A new temporary folder. It goes when this process ends, however it ends, unless CAPHZ_KEEP_LOGS is set. */
export function scratchFolder(name: string): string {
  root ??= createRoot();
  return mkdtempSync(join(root, `${name}-`));
}
