// The sandbox is a network, a mount and a PID namespace around the whole program. Its network has no link to the
// host's. When its first process ends, the kernel ends all others, and every mount and inner namespace goes with them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readlinkSync } from "node:fs";
import { constants } from "node:os";
import { basename } from "node:path";
import { run } from "../process.ts";
import { scratchFolder } from "../scratch.ts";
import { onLauncherEnd } from "./launchers.ts";

export interface Sandbox {
  /** A mirror folder for this run's own images. The host sees it too. */
  folder: string;
  /** Starts the name of each cgroup that the run makes. */
  cgroupPrefix: string;
  /** The host's ID of a process in the sandbox's network, for `nsenter`. */
  pid: string;
}

const FOLDER_VARIABLE = "CAPHZ_SANDBOX";

// Cgroups belong to no namespace. This waits until its input closes, and removes them as soon as they are empty.
const sweepCgroups = `read _
for _ in $(seq 150); do
  find /sys/fs/cgroup -depth -type d -path "*/$0*" -delete 2>/dev/null && exit
  sleep 0.2
done`;

function cgroupPrefixOf(folder: string): string {
  return `caphz-${basename(folder)}-`;
}

function networkNamespace(): string {
  return readlinkSync("/proc/self/ns/net");
}

async function runAgainInside(folder: string): Promise<number> {
  const sweeper = spawn("sh", ["-c", sweepCgroups, cgroupPrefixOf(folder)], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  const command = [
    ["--pdeathsig=KILL", "sh", "-c", 'CAPHZ_SANDBOX_PID=$$ exec "$@"', "sh"],
    ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child"],
    // The first process inherits all orphans. A shell reaps them, and Node would not.
    ["sh", "-c", '"$@"; exit', "sh", process.execPath, ...process.argv.slice(1)],
  ];
  const env = { ...process.env, [FOLDER_VARIABLE]: folder, CAPHZ_HOST_NETWORK: networkNamespace(), TMPDIR: folder };
  const inside = spawn("setpriv", command.flat(), { env, detached: true, stdio: ["ignore", "inherit", "inherit"] });
  let interrupted: number | undefined;
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.removeAllListeners(signal).on(signal, () => {
      interrupted = 128 + constants.signals[signal];
      inside.kill("SIGKILL");
    });
  }
  onLauncherEnd(() => inside.kill("SIGKILL"));
  const [code] = (await once(inside, "exit")) as [number | null];
  sweeper.stdin.end();
  await once(sweeper, "exit");
  return interrupted ?? code ?? 1;
}

/**
 * Outside, this calls `prepare`, runs the program again in a new sandbox, and exits as that does. Inside, it returns.
 * So whatever needs the network, such as installing tools, must come before this call or in `prepare`.
 */
export async function enterSandbox(prepare?: (folder: string) => Promise<void>): Promise<Sandbox> {
  const { [FOLDER_VARIABLE]: folder, CAPHZ_HOST_NETWORK: hostNetwork, CAPHZ_SANDBOX_PID: pid } = process.env;
  if (!folder) {
    const made = scratchFolder("sandbox");
    await prepare?.(made);
    process.exit(await runAgainInside(made));
  }
  const links = JSON.parse(await run("ip", ["-json", "link"])) as { flags: string[] }[];
  if (!pid || !hostNetwork || hostNetwork === networkNamespace() || links.some(({ flags }) => flags.includes("UP"))) {
    throw new Error(`${FOLDER_VARIABLE} is set, but this is not a new network namespace. Unset it.`);
  }
  // Named namespaces, runc's state and the guests' disks all live under /run.
  await run("mount", ["-t", "tmpfs", "sandbox", "/run"]);
  await run("ip", ["link", "set", "lo", "up"]);
  return { folder, cgroupPrefix: cgroupPrefixOf(folder), pid };
}
