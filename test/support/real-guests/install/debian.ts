// What guests need of Debian: their root, the packages that install-node asks for, and a base for container images.
import { existsSync, globSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { installOnce, runStep } from "../../../../scripts/install.js";
import { run } from "../../process.ts";
import { scratchFolder } from "../../scratch.ts";
import { publishRepository } from "./debian-packages.ts";
import { packLayer, writeImage } from "./images.ts";

export interface Debian {
  /** A server's disk before its first boot. */
  root: string;
  /** A mirror folder with Debian's packages and the busybox images. */
  mirror: string;
  /** A tar archive with busybox, iptables and the C library. */
  baseLayer: string;
  /** The folder of the CNI plugins. */
  cniPlugins: string;
}

/** Raise this after a change to what is installed here, so that caches are filled again. */
export const REVISION = 1;
export const DEBIAN_HOST = "debian.test";
/** A public image, so that the same Pods run on real servers. */
export const BUSYBOX_IMAGE = "registry.k8s.io/e2e-test-images/busybox:1.36.1-1";

const INSTALLED = "systemd,systemd-sysv,dbus,ca-certificates,curl,iproute2,kmod,procps,cloud-init,openssh-server,sudo";
const OFFERED = "containerd conntrack iptables containernetworking-plugins";

/** mmdebstrap starts no service, and keeps its mounts in a namespace of its own. */
function bootstrap(folder: string, flags: readonly string[]): Promise<string> {
  const lean = ["--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/doc/*"];
  return runStep("mmdebstrap", ["--quiet", "--mode=unshare", ...lean, ...flags, "trixie", folder]);
}

async function buildRoot(root: string, repository: string): Promise<void> {
  await bootstrap(root, [
    "--variant=apt",
    `--include=${INSTALLED}`,
    '--customize-hook=rm -f "$1"/var/cache/apt/archives/*.deb',
    `--customize-hook=APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --yes --download-only ${OFFERED}`,
    `--customize-hook=sync-out /var/cache/apt/archives ${repository}`,
  ]);
  await publishRepository(repository);
}

async function buildBaseLayer(archive: string): Promise<void> {
  const root = join(scratchFolder("base-layer"), "root");
  await bootstrap(root, ["--variant=extract", "--include=busybox-static,iptables,conntrack"]);
  const link = (target: string, path: string): void => {
    if (!existsSync(join(root, path))) symlinkSync(target, join(root, path));
  };
  for (const folder of ["bin", "sbin", "lib", "lib64"]) link(`usr/${folder}`, folder);
  for (const command of (await run(join(root, "usr/bin/busybox"), ["--list"])).trim().split("\n")) {
    link("busybox", `usr/bin/${command}`);
  }
  for (const family of ["iptables", "ip6tables"]) {
    for (const suffix of ["", "-save", "-restore"]) link("xtables-nft-multi", `usr/sbin/${family}${suffix}`);
  }
  await packLayer(root, archive);
}

function partsOf(folder: string): Debian {
  const at = (path: string): string => join(folder, path);
  return { root: at("root"), mirror: at("mirror"), baseLayer: at("base.tar"), cniPlugins: at("cni/usr/lib/cni") };
}

export async function installDebian(): Promise<Debian> {
  const installed = await installOnce(`guest-debian-r${REVISION}`, "Debian 13 for the guests", async (folder) => {
    const { root, mirror, baseLayer } = partsOf(folder);
    const repository = join(mirror, DEBIAN_HOST);
    mkdirSync(repository, { recursive: true });
    await Promise.all([buildRoot(root, repository), buildBaseLayer(baseLayer)]);
    const [plugins = ""] = globSync(join(repository, "containernetworking-plugins_*.deb"));
    await run("dpkg-deb", ["--extract", plugins, join(folder, "cni")]);
    for (const image of [BUSYBOX_IMAGE, "docker.io/library/busybox"]) {
      await writeImage(mirror, image, { baseLayer, config: { Cmd: ["sh"] } });
    }
  });
  return partsOf(installed);
}
