// Podman without a registry: base images are made from programs of this machine, and nothing is ever pulled.
import { randomBytes } from "node:crypto";
import { copyFileSync, cpSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { oldestNode } from "../../scripts/tools.js";
import type { Cleanup } from "./cleanup.ts";
import { run, startProcess } from "./process.ts";
import { scratchFolder } from "./scratch.ts";

const root = join(import.meta.dirname, "../..");

// crun fails on hybrid cgroups, and the default limits are more than some machines may grant.
const containersConf = `[containers]
netns = "host"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
`;

export type Podman = (args: readonly string[]) => Promise<string>;

/** Starts Podman's API on a socket of its own, and points this process's testcontainers at it. */
export async function startPodman(cleanup: Cleanup): Promise<Podman> {
  const folder = scratchFolder("podman");
  const [socket, env] = [join(folder, "api.sock"), { CONTAINERS_CONF: join(folder, "containers.conf") }];
  writeFileSync(env.CONTAINERS_CONF, containersConf);
  const args = ["system", "service", "--time=0", `unix://${socket}`];
  const service = await cleanup.own(startProcess("podman", args, { env }));
  await service.waitUntil(() => existsSync(socket));
  Object.assign(process.env, {
    DOCKER_HOST: `unix://${socket}`,
    TESTCONTAINERS_RYUK_DISABLED: "true",
    TESTCONTAINERS_HOST_OVERRIDE: "127.0.0.1",
  });
  return (words) => run("podman", words, { env, timeoutMs: 600_000 });
}

async function addProgram(rootfs: string, program: string): Promise<void> {
  const libraries = (await run("ldd", [program])).match(/\/\S+(?= \(0x)/g) ?? [];
  for (const file of [program, ...libraries]) {
    mkdirSync(dirname(join(rootfs, file)), { recursive: true });
    copyFileSync(file, join(rootfs, file));
  }
}

/** The runtime base has the oldest supported Node and no shell. The build base adds npm and a few commands. */
async function importBases(podman: Podman, names: { runtime: string; build: string }): Promise<void> {
  const [prefix, rootfs] = [await oldestNode(), join(scratchFolder("base-image"), "rootfs")];
  const importAs = async (name: string): Promise<void> => {
    await run("tar", ["-cf", `${rootfs}.tar`, "-C", rootfs, "."]);
    const settings = [`ENV PATH=${prefix}/bin:/bin`, `ENV LD_LIBRARY_PATH=${prefix}/lib`];
    await podman(["import", "--quiet", ...settings.map((line) => `--change=${line}`), `${rootfs}.tar`, name]);
  };
  await addProgram(rootfs, join(prefix, "bin/node"));
  await importAs(names.runtime);

  for (const program of ["/bin/sh", "/bin/cp", "/bin/mkdir", "/bin/chmod", "/usr/bin/env"]) {
    await addProgram(rootfs, program);
  }
  cpSync(join(prefix, "lib/node_modules/npm"), join(rootfs, "npm"), { recursive: true });
  symlinkSync("/npm/bin/npm-cli.js", join(rootfs, "bin/npm"));
  mkdirSync(join(rootfs, "tmp"), { recursive: true });
  const registry = await run("npm", ["config", "get", "registry"]);
  const certificates = process.env.NODE_EXTRA_CA_CERTS;
  if (certificates) copyFileSync(certificates, join(rootfs, "ca.crt"));
  const npmrc = `registry=${registry}cache=/npm-cache\nprefer-offline=true\n${certificates ? "cafile=/ca.crt\n" : ""}`;
  writeFileSync(join(rootfs, "npm/npmrc"), npmrc);
  await importAs(names.build);
}

/** Builds the checkout's Dockerfile, and resolves to the image's name. */
export async function buildImage(podman: Podman, cleanup: Cleanup): Promise<string> {
  const image = `localhost/caphz-test-${randomBytes(4).toString("hex")}`;
  const bases = { runtime: `${image}-runtime`, build: `${image}-build` };
  cleanup.add(() => podman(["rmi", "--force", "--ignore", image, bases.build, bases.runtime]));
  await importBases(podman, bases);
  const cache = (await run("npm", ["config", "get", "cache"])).trim();
  mkdirSync(cache, { recursive: true });
  await podman([
    "build",
    "--pull=never",
    "--layers=false",
    "--force-rm",
    "--network=host",
    `--volume=${cache}:/npm-cache`,
    `--build-arg=BUILD_IMAGE=${bases.build}`,
    `--build-arg=RUNTIME_IMAGE=${bases.runtime}`,
    `--tag=${image}`,
    root,
  ]);
  return image;
}
