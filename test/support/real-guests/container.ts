import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { run, type RunOptions, startProcess } from "../process.ts";
import { folderOf, PLAIN_FOLDERS } from "./disk.ts";
import { guestNamespace } from "./network.ts";
import type { Part } from "./parts.ts";

/** Left out are those that act on the host's kernel as a whole: modules, the clock, raw I/O, reboots and its log. */
const CAPABILITIES =
  `AUDIT_WRITE BPF CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE MKNOD
  NET_ADMIN NET_BIND_SERVICE NET_BROADCAST NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_ADMIN SYS_CHROOT SYS_NICE SYS_PTRACE`
    .split(/\s+/)
    .map((name) => `CAP_${name}`);

function mount(type: string, destination: string, ...options: string[]): object {
  return { type, source: type, destination, options };
}

/** The settings of an OCI container that boots systemd. */
function containerConfig(serverID: number, cgroup: string): object {
  const namespaces = ["pid", "mount", "uts", "ipc", "cgroup"].map((type) => ({ type }));
  return {
    ociVersion: "1.0.2",
    root: { path: "rootfs" },
    hostname: "debian",
    process: {
      user: { uid: 0, gid: 0 },
      cwd: "/",
      args: ["/usr/local/sbin/start-guest"],
      env: ["container=other", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"],
      capabilities: { bounding: CAPABILITIES, effective: CAPABILITIES, permitted: CAPABILITIES },
    },
    mounts: [
      mount("proc", "/proc"),
      mount("tmpfs", "/dev", "mode=755"),
      mount("devpts", "/dev/pts", "newinstance", "ptmxmode=0666", "mode=0620"),
      mount("tmpfs", "/dev/shm", "mode=1777"),
      mount("tmpfs", "/run", "mode=755"),
      mount("sysfs", "/sys", "ro"),
      mount("cgroup", "/sys/fs/cgroup", "rw"),
      ...PLAIN_FOLDERS.map((path) => ({ ...mount("bind", path, "bind"), source: join(folderOf(serverID), path) })),
    ],
    linux: {
      cgroupsPath: cgroup,
      namespaces: [...namespaces, { type: "network", path: `/run/netns/${guestNamespace(serverID)}` }],
      maskedPaths: ["/proc/sysrq-trigger", "/proc/partitions", "/sys/firmware", "/sys/block", "/sys/class/block"],
      resources: {
        // Character devices only: no process in the guest can open a disk, even if it makes a node for one.
        devices: [
          { allow: false, access: "rwm" },
          { allow: true, type: "c", access: "rwm" },
        ],
        // etcd and leader elections miss their deadlines if other work on the machine gets an equal share.
        cpu: { shares: 4096 },
      },
    },
  };
}

export function runInGuest(serverID: number, command: readonly string[], options?: RunOptions): Promise<string> {
  return run("runc", ["exec", String(serverID), ...command], options);
}

/** Taking this part away is a power cut. `onCrash` is called if the guest ends before that. */
export function containerPart(serverID: number, cgroupPrefix: string, onCrash: (log: string) => void): Part {
  const [id, bundle] = [String(serverID), folderOf(serverID)];
  return async (cleanup) => {
    writeFileSync(join(bundle, "config.json"), JSON.stringify(containerConfig(serverID, cgroupPrefix + id)));
    const container = startProcess("runc", ["run", "--no-new-keyring", "--bundle", bundle, id], {
      name: `guest-${id}`,
    });
    await container.waitUntil(async () => (await run("runc", ["state", id])).includes('"running"'));
    let isWanted = true;
    void container.exited.then(() => isWanted && onCrash(container.logs()));
    cleanup.add(async () => {
      isWanted = false;
      if (container.isRunning()) await run("runc", ["kill", id, "KILL"]);
      await container.exited;
      await container.stop();
    });
  };
}
