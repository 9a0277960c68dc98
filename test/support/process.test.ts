import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { eventually } from "./eventually.ts";
import { freePort } from "./ports.ts";
import { startProcess } from "./process.ts";

test("a killed process leaves neither its children nor its temporary files", async () => {
  const port = await freePort();
  const serve = `require("node:http").createServer((_, reply) => reply.end()).listen(${port}, "127.0.0.1")`;
  const script = `
    const { startProcess } = await import(${JSON.stringify(new URL("process.ts", import.meta.url))});
    console.log(startProcess(process.execPath, ["-e", ${JSON.stringify(serve)}]).logFile);`;
  const env = { CAPHZ_KEEP_LOGS: "", NODE_NO_WARNINGS: "1" };
  const parent = startProcess(process.execPath, ["--input-type=module", "-e", script], { env });
  await parent.waitUntil(async () => (await fetch(`http://127.0.0.1:${port}`)).ok);
  const logFile = parent.logs().trim();
  expect(existsSync(logFile)).toBe(true);

  await parent.stop("SIGKILL");

  await eventually(() => expect(fetch(`http://127.0.0.1:${port}`)).rejects.toThrow("fetch failed"));
  await eventually(() => expect(existsSync(logFile)).toBe(false));
});

test("a program that ends before it is ready is reported with its log", async () => {
  const broken = startProcess("sh", ["-c", "echo bad flag >&2; exit 3"]);

  await expect(broken.waitUntil(() => false)).rejects.toThrow("sh ended (3):\nbad flag");
});
