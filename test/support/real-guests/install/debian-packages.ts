import { createHash } from "node:crypto";
import { chmodSync, copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "../../process.ts";
import { scratchFolder } from "../../scratch.ts";

/** By path: a text, or a program of this machine to copy. A text that starts with #! is executable. */
export type Files = Record<string, string | { program: string }>;

export function writeFiles(root: string, files: Files): void {
  for (const [path, content] of Object.entries(files)) {
    const target = join(root, path);
    mkdirSync(dirname(target), { recursive: true });
    if (typeof content === "string") writeFileSync(target, content);
    else copyFileSync(content.program, target);
    chmodSync(target, typeof content === "string" && !content.startsWith("#!") ? 0o644 : 0o755);
  }
}

export function sha256(content: Buffer | string): string {
  return createHash("sha256").update(content).digest("hex");
}

export interface DebianPackage {
  name: string;
  version: string;
  depends?: string;
  files: Files;
}

export async function writePackage(folder: string, { name, version, depends, files }: DebianPackage): Promise<void> {
  const root = join(scratchFolder("package"), name);
  const control = [`Package: ${name}`, `Version: ${version}`, "Architecture: amd64", "Maintainer: caphz tests"];
  control.push("Description: stands in for the package of pkgs.k8s.io", ...(depends ? [`Depends: ${depends}`] : []));
  writeFiles(root, { ...files, "DEBIAN/control": `${control.join("\n")}\n` });
  mkdirSync(folder, { recursive: true });
  await run("dpkg-deb", ["-Znone", "--build", root, folder]);
}

/** Makes a folder of packages a flat apt repository, signed with a new key whose public half is `Release.key`. */
export async function publishRepository(folder: string): Promise<void> {
  const entries: string[] = [];
  for (const name of readdirSync(folder).filter((file) => file.endsWith(".deb"))) {
    const [control, content] = [
      await run("dpkg-deb", ["--field", join(folder, name)]),
      readFileSync(join(folder, name)),
    ];
    entries.push(`${control}Filename: ./${name}\nSize: ${content.length}\nSHA256: ${sha256(content)}\n`);
  }
  const index = entries.join("\n");
  const release = `Date: ${new Date().toUTCString()}\nSHA256:\n ${sha256(index)} ${Buffer.byteLength(index)} Packages\n`;
  const env = { GNUPGHOME: scratchFolder("gpg") };
  const gpg = (args: string[], input?: string): Promise<string> => run("gpg", ["--batch", ...args], { env, input });
  try {
    await gpg(["--passphrase=", "--quick-generate-key", "caphz tests", "ed25519", "sign", "never"]);
    const [InRelease, key] = [await gpg(["--clearsign"], release), await gpg(["--armor", "--export"])];
    writeFiles(folder, { Packages: index, InRelease, "Release.key": key });
  } finally {
    await run("gpgconf", ["--kill", "gpg-agent"], { env });
  }
}
