// Plain JavaScript for Node 20: this runs before a newer Node and node_modules exist.
import { spawn, spawnSync } from "node:child_process";
import fs from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** A failure whose message says all that the user needs, without a stack trace. */
export class InstallError extends Error {}

export function requireRoot() {
  if (process.getuid?.() === 0) return;
  throw new InstallError("Real nodes need root, to make namespaces and cgroups. Run this again as root.");
}

export function cachePath(name) {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "caphz", name);
}

/** What a program prints, or undefined if it is absent or fails. */
export function probe(program, args) {
  const result = spawnSync(program, args, { encoding: "utf8" });
  return result.status === 0 ? result.stdout : undefined;
}

/** Runs a step quietly and resolves to its standard output. A failure carries the end of what it printed. */
export function runStep(program, args, options = {}) {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
    let stdout = "";
    let stderr = "";
    child.stdout.setEncoding("utf8").on("data", (text) => (stdout += text));
    child.stderr.setEncoding("utf8").on("data", (text) => (stderr += text));
    child.on("error", (error) => reject(new InstallError(`Cannot run ${program}: ${error.message}`)));
    child.on("close", (code) => {
      if (code === 0) resolve(stdout);
      else reject(new InstallError(`${program} ${args.join(" ")} failed:\n${(stdout + stderr).slice(-2000)}`));
    });
  });
}

/** Reports on standard error that slow work has started, goes on, and has ended. */
export async function withProgress(what, work) {
  const started = Date.now();
  const elapsed = () => `${Math.round((Date.now() - started) / 1000)} s`;
  console.error(`Installing ${what} ...`);
  const ticker = setInterval(() => console.error(`  still installing, ${elapsed()}`), 15_000);
  try {
    await work();
    console.error(`  done in ${elapsed()}`);
  } finally {
    clearInterval(ticker);
  }
}

function isAlive(pid) {
  try {
    process.kill(pid, 0);
    return true;
  } catch (error) {
    return error.code === "EPERM";
  }
}

/** The lock is a folder with one file, named for its holder. Renaming a folder succeeds only over an empty one. */
function tryLock(lock) {
  const claim = fs.mkdtempSync(`${lock}-`);
  fs.writeFileSync(join(claim, String(process.pid)), "");
  try {
    fs.renameSync(claim, lock);
    return true;
  } catch (error) {
    fs.rmSync(claim, { recursive: true });
    if (error.code !== "ENOTEMPTY" && error.code !== "EEXIST") throw error;
  }
  for (const holder of fs.readdirSync(lock)) {
    if (!isAlive(Number(holder))) fs.rmSync(join(lock, holder), { force: true });
  }
  return false;
}

export async function withLock(name, work) {
  const lock = cachePath(join("locks", name));
  fs.mkdirSync(cachePath("locks"), { recursive: true });
  for (let attempt = 0; !tryLock(lock); attempt++) {
    if (attempt === 8) console.error(`Waiting for another process that holds ${lock} ...`);
    await sleep(250);
  }
  try {
    return await work();
  } finally {
    fs.rmSync(join(lock, String(process.pid)), { force: true });
  }
}

/**
 * Fills a folder of the cache, unless that was done before. It is filled in place, because a conda prefix cannot be
 * moved. A marker is written last, so an interrupted install starts afresh.
 */
export async function installOnce(name, what, fill) {
  const folder = cachePath(name);
  const marker = join(folder, ".complete");
  if (fs.existsSync(marker)) return folder;
  return withLock(name, async () => {
    if (fs.existsSync(marker)) return folder;
    fs.rmSync(folder, { recursive: true, force: true });
    await withProgress(`${what} into ${folder}`, () => fill(folder));
    fs.writeFileSync(marker, "");
    return folder;
  });
}
