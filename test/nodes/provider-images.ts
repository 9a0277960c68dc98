import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { clusterApiManifests, clusterApiPrograms, clusterApiVersion } from "../../scripts/tools.js";
import { Cleanup } from "../support/cleanup.ts";
import { clusterApiProviders } from "../support/clusterctl.ts";
import { buildImage, startPodman } from "../support/podman.ts";
import { placeOf, writeImage } from "../support/real-guests/install/images.ts";
import { installDebianPrograms } from "../support/real-guests/install/index.ts";

export const CAPHZ_IMAGE = "registry.test/caphz:checkout";

/** Builds the checkout's Dockerfile, which needs the npm registry, and puts the image in a mirror folder. */
async function writeCaphzImage(mirror: string): Promise<void> {
  await installDebianPrograms(["podman:podman"]);
  const cleanup = new Cleanup();
  try {
    const podman = await startPodman(cleanup);
    const { layout, tag } = placeOf(mirror, CAPHZ_IMAGE);
    mkdirSync(layout, { recursive: true });
    await podman(["push", "--quiet", await buildImage(podman, cleanup), `oci:${layout}:${tag}`]);
  } finally {
    await cleanup.run();
  }
}

/** Every image that `clusterctl init` leads to. Cluster API's hold the managers that the other tests run as processes. */
export async function writeProviderImages(mirror: string, baseLayer: string): Promise<void> {
  for (const { label } of clusterApiProviders) {
    const components = readFileSync(
      join(await clusterApiManifests(), label, clusterApiVersion, "components.yaml"),
      "utf8",
    );
    const [, image = ""] = /^ +image: (\S+)$/m.exec(components) ?? [];
    const files = { manager: { program: join(await clusterApiPrograms(), label) } };
    await writeImage(mirror, image, { baseLayer, files, config: { User: "65532" } });
  }
  await writeCaphzImage(mirror);
}
