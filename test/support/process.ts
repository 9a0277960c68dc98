import { execFile, spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { scratchFolder } from "./scratch.ts";

export interface ProcessOptions {
  /** Names the log. The default is the program's name. */
  name?: string;
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv;
}

export interface RunningProcess {
  readonly name: string;
  readonly pid: number;
  readonly logFile: string;
  /** Resolves to the exit code, or to the signal that ended it. */
  readonly exited: Promise<number | NodeJS.Signals>;
  isRunning(): boolean;
  /** Standard output and standard error so far. */
  logs(): string;
  /** Polls until `isReady` holds. If the process ends first or time runs out, throws with the end of its log. */
  waitUntil(isReady: () => boolean | Promise<boolean>, timeoutMs?: number): Promise<void>;
  /** Sends the signal (SIGKILL by default) and waits for the end. */
  stop(signal?: NodeJS.Signals): Promise<number | NodeJS.Signals>;
}

// The shell becomes the program and leaves a watcher on a pipe from us. If the pipe closes without a line, we have died.
const dieWithParent = '(read _ <&3 || kill -9 $$) >/dev/null 2>&1 & exec "$@" 3<&-';

const running = new Set<RunningProcess>();
// Before their temporary folders go.
process.prependOnceListener("exit", () => running.forEach((each) => void each.stop()));

export function lastLines(text: string, count: number): string {
  return text.trimEnd().split("\n").slice(-count).join("\n");
}

/** The end of the log of each process that this one started and has not stopped, for the report of a failure. */
export function recentLogs(lines = 20): string {
  return [...running].map((each) => `--- ${each.name} ---\n${lastLines(each.logs(), lines)}`).join("\n");
}

async function waitUntil(
  started: RunningProcess,
  isReady: () => boolean | Promise<boolean>,
  timeoutMs: number,
): Promise<void> {
  const deadline = Date.now() + timeoutMs;
  const check = async (): Promise<boolean> => isReady();
  while (!(await check().catch(() => false))) {
    if (!started.isRunning() || Date.now() > deadline) {
      const what = started.isRunning() ? `was not ready in ${timeoutMs} ms` : `ended (${await started.exited})`;
      await started.stop();
      throw new Error(`${started.name} ${what}:\n${lastLines(started.logs(), 30)}`);
    }
    await sleep(100);
  }
}

/** Starts a long-running program that cannot outlive this process, even if this one is killed. */
export function startProcess(program: string, args: readonly string[], options: ProcessOptions = {}): RunningProcess {
  const name = options.name ?? basename(program);
  const logFile = join(scratchFolder(name), "log");
  const log = openSync(logFile, "a");
  const child = spawn("sh", ["-c", dieWithParent, "sh", program, ...args], {
    env: { ...process.env, ...options.env },
    // In a process group of its own, Ctrl-C does not reach it, and we choose the order of the shutdown.
    detached: true,
    stdio: ["ignore", log, log, "pipe"],
  });
  closeSync(log);
  if (child.pid === undefined) throw new Error(`Cannot start ${name}`);
  const lifeline = (child.stdio[3] as Socket).on("error", () => undefined).unref();
  const exited = new Promise<number | NodeJS.Signals>((resolve) => {
    child.once("exit", (code, signal) => {
      lifeline.end("\n");
      resolve(signal ?? code ?? 0);
    });
  });
  const started: RunningProcess = {
    name,
    pid: child.pid,
    logFile,
    exited,
    isRunning: () => child.exitCode === null && child.signalCode === null,
    logs: () => readFileSync(logFile, "utf8"),
    waitUntil: (isReady, timeoutMs = 120_000) => waitUntil(started, isReady, timeoutMs),
    stop(signal = "SIGKILL") {
      running.delete(started);
      child.kill(signal);
      return exited;
    },
  };
  running.add(started);
  return started;
}

export interface RunOptions {
  /** Standard input. */
  input?: string;
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  timeoutMs?: number;
}

/** Runs a program to its end and resolves to its standard output. A failure's message has its standard error. */
export function run(program: string, args: readonly string[], options: RunOptions = {}): Promise<string> {
  const { input, env, cwd, timeoutMs = 300_000 } = options;
  const settings = { env: { ...process.env, ...env }, cwd, timeout: timeoutMs, maxBuffer: 256 * 1024 * 1024 };
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, settings, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const ending = error.signal ?? error.code;
      reject(new Error(`${basename(program)} ${args.join(" ")} failed (${ending}):\n${stderr || stdout}`));
    });
    child.stdin?.on("error", () => undefined).end(input);
  });
}
