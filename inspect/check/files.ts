import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { Unreadable } from "./problem.ts";

export const LARGEST_FILE_MIB = 4;
export const STANDARD_INPUT = "<stdin>";

export interface Source {
  file: string;
  /** Throws `Unreadable` for a file that is too large or is not text. */
  read(): Promise<string>;
}

/** Files are taken whatever their name. Folders give their .yaml, .yml and .json files, at any depth. */
export async function findSources(paths: readonly string[], stdin: AsyncIterable<Uint8Array>): Promise<Source[]> {
  const files: string[] = [];
  for (const path of paths) {
    const isFolder = path !== "-" && (await stat(path).catch(cannotRead(path))).isDirectory();
    const found = isFolder ? await manifestsIn(path) : [path];
    if (found.length === 0) throw new Error(`${path} holds no .yaml, .yml or .json file.`);
    for (const file of found) files.push(file);
  }
  return [...new Set(files)].map((file) => ({
    file: file === "-" ? STANDARD_INPUT : file,
    read: async () => decode(await readAtMost(file === "-" ? stdin : createReadStream(file)).catch(cannotRead(file))),
  }));
}

function cannotRead(path: string): (error: NodeJS.ErrnoException) => never {
  return (error) => {
    if (error instanceof Unreadable) throw error;
    throw new Error(`Cannot read ${path}: ${error.code === "ENOENT" ? "no such file or folder" : error.code}.`);
  };
}

/** Follows no link to a folder, so it cannot go in circles. */
async function manifestsIn(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(cannotRead(folder));
  const files: string[] = [];
  for (const entry of entries.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
    const path = join(folder, entry.name);
    if (entry.isDirectory()) files.push(...(await manifestsIn(path)));
    else if (/\.(ya?ml|json)$/.test(entry.name) && (await stat(path).catch(cannotRead(path))).isFile())
      files.push(path);
  }
  return files;
}

async function readAtMost(stream: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > LARGEST_FILE_MIB * 2 ** 20) throw new Unreadable(`is larger than ${LARGEST_FILE_MIB} MiB`, "Split it");
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** As kubectl: a byte order mark decides, UTF-8 otherwise, and a byte that fits neither becomes U+FFFD. */
function decode(bytes: Buffer): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  const text = new TextDecoder(encoding).decode(bytes);
  if (text.includes("\0")) throw new Unreadable("is not UTF-8 text", "Save it as UTF-8");
  return text;
}
