import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "../../process.ts";
import { scratchFolder } from "../../scratch.ts";
import { type Files, sha256, writeFiles } from "./debian-packages.ts";

/** An OCI image's settings. */
export interface ImageConfig {
  Entrypoint?: string[];
  Cmd?: string[];
  User?: string;
}

export interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
  annotations?: Record<string, string>;
}

export const TAG_ANNOTATION = "org.opencontainers.image.ref.name";

/** Where a mirror folder keeps an image, and under which tag. The registry's name plays no part. */
export function placeOf(mirror: string, image: string): { layout: string; tag: string } {
  const [repository = "", tag = "latest"] = image.slice(image.indexOf("/") + 1).split(":");
  return { layout: join(mirror, "images", repository), tag };
}

export async function packLayer(folder: string, archive: string): Promise<void> {
  await run("tar", ["--create", "--mtime=@0", "--sort=name", `--file=${archive}`, `--directory=${folder}`, "."]);
}

/** Writes an image of the base layer and these files, as an OCI layout. Nothing is compressed, to spare the CPU. */
export async function writeImage(
  mirror: string,
  image: string,
  { baseLayer, files = {}, config = {} }: { baseLayer: string; files?: Files; config?: ImageConfig },
): Promise<void> {
  const { layout, tag } = placeOf(mirror, image);
  mkdirSync(join(layout, "blobs/sha256"), { recursive: true });
  const store = (type: string, content: Buffer | string): Descriptor => {
    const hash = sha256(content);
    writeFileSync(join(layout, "blobs/sha256", hash), content);
    return {
      mediaType: `application/vnd.oci.image.${type}`,
      digest: `sha256:${hash}`,
      size: Buffer.byteLength(content),
    };
  };
  const top = join(scratchFolder("layer"), "root");
  mkdirSync(top);
  writeFiles(top, files);
  await packLayer(top, `${top}.tar`);
  const layers = [baseLayer, `${top}.tar`].map((archive) => store("layer.v1.tar", readFileSync(archive)));
  const settings = {
    architecture: "amd64",
    os: "linux",
    config: { Env: ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"], ...config },
    rootfs: { type: "layers", diff_ids: layers.map(({ digest }) => digest) },
  };
  const manifest = { schemaVersion: 2, config: store("config.v1+json", JSON.stringify(settings)), layers };
  const entry = { ...store("manifest.v1+json", JSON.stringify(manifest)), annotations: { [TAG_ANNOTATION]: tag } };
  writeFiles(layout, {
    "oci-layout": JSON.stringify({ imageLayoutVersion: "1.0.0" }),
    "index.json": JSON.stringify({ schemaVersion: 2, manifests: [entry] }),
  });
}
