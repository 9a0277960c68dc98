#!/usr/bin/env node
// Old versions of Node must be able to parse this file, and nothing of ours may load before the check.
import { existsSync } from "fs";

const [major, minor] = process.versions.node.split(".").map(Number);
if (major < 22 || (major === 22 && minor < 19)) {
  console.error(`error: caphz needs Node.js 22.19 or newer, and this is ${process.version}. See https://nodejs.org.`);
  process.exit(1);
}

const bundle = new URL("../dist/caphz.js", import.meta.url);
const entry = existsSync(bundle) ? bundle : new URL("../cmd/main.ts", import.meta.url);
import(entry.href).catch((error) => {
  const uninstalled = entry !== bundle && error.code === "ERR_MODULE_NOT_FOUND";
  console.error(uninstalled ? `error: ${error.message}. Run npm ci first.` : error.stack);
  process.exit(1);
});
