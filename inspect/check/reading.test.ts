import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { findSources } from "./files.ts";
import { readManifests } from "./manifests.ts";

async function read(input) {
  const problems = [];
  const [source] = await findSources(["-"], Readable.from([Buffer.from(input)]));
  const manifests = await readManifests(source, "default", problems);
  return {
    manifests,
    objects: manifests.map(({ object }) => object),
    said: problems.map((each) => `${each.line} ${each.severity}: ${each.message}`),
  };
}

const head = "apiVersion: v1\nkind: Thing\n";
const yaml = `${head}spec:\n  text: |\n    é\n    b\n`;
const thing = { apiVersion: "v1", kind: "Thing", spec: { text: "é\nb\n" } };

test.for(
  Object.entries({
    "a byte order mark": `\ufeff${yaml}`,
    "UTF-16": Buffer.from(`\ufeff${yaml}`, "utf16le"),
    "UTF-16, big-endian": Buffer.from(`\ufeff${yaml}`, "utf16le").swap16(),
    CRLF: yaml.replaceAll("\n", "\r\n"),
    "empty documents and comments": `# a\n---\n--- # b\nnull\n---\n${yaml}...\n---\n`,
    "no last newline": yaml.trimEnd(),
    "JSON with tabs": JSON.stringify(thing, undefined, "\t"),
    "a List": JSON.stringify({ apiVersion: "v1", kind: "List", items: [thing] }),
    "a typed list": JSON.stringify({ apiVersion: "v1", kind: "ThingList", items: [{ spec: thing.spec }] }),
  }),
)("reads %s", async ([, input]) => {
  const { objects, said } = await read(input);
  expect({ objects, said }).toEqual({ objects: [thing], said: [] });
});

test("reads JSON objects one after another, with their lines", async () => {
  const { manifests } = await read(`${JSON.stringify({ ...thing, a: '}"{' })}\n${JSON.stringify(thing, undefined, 1)}`);
  expect(manifests.map((each) => each.lineOf("spec.text"))).toEqual([1, 6]);
});

test("finds the line of a field through lists, dotted keys and merges", async () => {
  const { manifests } = await read(`---\n${head}base: &base\n  x: 1\nlist:\n  - a\n  - <<: *base\n    a.b/c: 2\n`);
  const fields = ["list[1].a.b/c", "list[1].x", "list[1].absent", "absent"];
  expect(fields.map((field) => manifests[0].lineOf(field))).toEqual([9, 5, 8, 2]);
});

const bomb = Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`).join("\n");
const tower = Array.from({ length: 200 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}]`).join("\n");

test.for([
  ["an alias bomb", `a0: &a0 x\n${bomb}`, "7 error: its aliases expand to more than 100000 values"],
  ["a bomb of long text", `a: &a ${"x".repeat(1e6)}\nb: [${"*a,".repeat(20)}]`, "2 error: its aliases expand"],
  ["an alias of itself", "a: &a [*a]", '1 error: the alias "a" has no finished anchor'],
  ["nesting", `a: ${"[".repeat(1e6)}`, "1 error: is nested more than 100 levels deep"],
  ["nesting in JSON", `${'{"a":'.repeat(1e5)}1${"}".repeat(1e5)}`, "1 error: is nested more than 100"],
  ["nesting by aliases", `a0: &a0 x\n${tower}`, "error: is nested more than 100"],
  ["a large file", "#".repeat(4 * 2 ** 20 + 1), "error: is larger than 4 MiB"],
  ["UTF-16 without a mark", Buffer.from(yaml, "utf16le"), "error: is not UTF-8 text"],
  ["CR alone", yaml.replaceAll("\n", "\r"), "1 error: a line ends in CR alone"],
  ["tabs", `${head}spec:\n\ta: 1`, "4 error: is not valid YAML"],
  ["an open bracket", `a: [b\n${head}`, "2 error: is not valid YAML"],
  ["an open quote", `a: "b\n${head}`, "1 error: is not valid YAML"],
  ["content after ---", "--- {}", "1 error: kubectl allows only a comment after ---"],
  ["a misspelt kind field", "apiVersion: v1\nKind: Thing", '2 error: "Kind" is not a field'],
  ["a bare list", `[${JSON.stringify(thing)}]`, "1 error: this document is not a Kubernetes object"],
  ["a variable that breaks the syntax", `${head}a: [\${REGION}]`, "3 error: ${REGION} is not expanded"],
  ["a Helm template", `${head}a: {{ .Values.a }}`, "3 error: a key is empty, a list or a map"],
])("refuses %s", async ([, input, words]) => {
  expect(await read(input)).toMatchObject({ objects: [], said: [expect.stringContaining(words)] });
});

test("warns of what kubectl reads without a word, and goes on after a broken document", async () => {
  const { objects, said } = await read(Buffer.from(`a: [\n---\n${head}a: 1\na: \xe9\n`, "latin1"));
  expect(objects).toEqual([{ apiVersion: "v1", kind: "Thing", a: "\ufffd" }]);
  expect(said).toEqual([
    expect.stringMatching(/^6 warning: .*not UTF-8/),
    expect.stringMatching(/^2 error/),
    expect.stringMatching(/^6 warning: "a" is set twice/),
  ]);
});

test("a folder gives its manifests at any depth, and a missing path is an error", async () => {
  const folder = mkdtempSync(join(tmpdir(), "caphz-check-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const name of ["sub", ".git"]) mkdirSync(join(folder, name));
  for (const name of ["b.json", "a.yml", "README.md", "sub/c.yaml", ".git/d.yaml"])
    writeFileSync(join(folder, name), "");

  const files = (await findSources([folder, join(folder, "a.yml")], [])).map(({ file }) => file.slice(folder.length));
  expect(files).toEqual(["/a.yml", "/b.json", "/sub/c.yaml"]);
  await expect(findSources([join(folder, "absent")], [])).rejects.toThrow("no such file or folder");
});
