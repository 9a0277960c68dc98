import { join } from "node:path";
import { run } from "./process.ts";

/** Vitest's global setup: tests that run `bin/caphz.js` must not get the bundle of older sources. */
export default async function setup(): Promise<void> {
  await run(process.execPath, [join(import.meta.dirname, "../../scripts/build.js")]);
}
