import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const root = join(import.meta.dirname, "..");
const pages = ["README.md", ...globSync("docs/**/*.md", { cwd: root })];
const prose = (file) => readFileSync(file, "utf8").replaceAll(/^```[^]*?^```/gm, "");
const anchorsOf = (file) =>
  [...prose(file).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replaceAll(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test("every link in the manual leads to a file and a heading", () => {
  const broken = pages.flatMap((page) =>
    [...prose(join(root, page)).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(root, dirname(page), path) : join(root, page);
      return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor)) ? [] : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});

test("the README lists every page", () => {
  const readme = readFileSync(join(root, "README.md"), "utf8");
  expect(globSync("docs/*.md", { cwd: root }).filter((page) => !readme.includes(`(${page}`))).toEqual([]);
});
