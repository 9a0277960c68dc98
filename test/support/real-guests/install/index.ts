import { join } from "node:path";
import { InstallError, requireRoot, runStep } from "../../../../scripts/install.js";
import { type Debian, installDebian } from "./debian.ts";
import { coreDNSProgram, etcdProgram, installKubernetes } from "./kubernetes.ts";

/** The two versions, one minor apart, that guests can install. */
export const kubernetesVersions = { previous: "v1.33.4", current: "v1.34.3" };

export interface GuestTools extends Omit<Debian, "mirror"> {
  /** Folders with what guests may download: files under their host's name, and OCI layouts under images/. */
  mirrors: string[];
  coreDNS: string;
}

/** As program:package. */
const PROGRAMS = [
  "runc:runc",
  "nft:nftables",
  "ip:iproute2",
  "mmdebstrap:mmdebstrap",
  "gpg:gpg",
  "gpg-agent:gpg-agent",
];

export async function installDebianPrograms(programs: readonly string[]): Promise<void> {
  await runStep(join(import.meta.dirname, "../../../../scripts/install-debian-programs.sh"), programs);
}

/** Installs what is missing. Whatever is there already needs no network. */
export async function installGuestTools(versions: readonly string[]): Promise<GuestTools> {
  if (process.platform !== "linux" || process.arch !== "x64") throw new InstallError("Real nodes need Linux on x64.");
  requireRoot();
  await installDebianPrograms(PROGRAMS);
  // Debian installs on one core, so etcd is compiled meanwhile.
  const [{ mirror, ...debian }, coreDNS] = await Promise.all([installDebian(), coreDNSProgram(), etcdProgram()]);
  const mirrors = [mirror];
  for (const version of versions) mirrors.push(await installKubernetes(version, { mirror, ...debian }));
  return { ...debian, mirrors, coreDNS };
}
