import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parseManifests } from "../test/support/manifests.ts";

const scripts = parseManifests(readFileSync(new URL("cluster-template.yaml", import.meta.url), "utf8"))
  .flatMap(({ spec }) => (spec.kubeadmConfigSpec ?? spec.template?.spec)?.files ?? [])
  .map(({ content }) => content);

test("control planes and workers run the same install script", () => {
  expect(scripts).toEqual([expect.stringMatching(/^#!/), scripts[0]]);
});

test("the install script holds nothing that clusterctl or cloud-init's Jinja would replace", () => {
  expect(scripts[0]).not.toMatch(/\$[{$]|\{[{%#]/);
});

test("the install script passes shellcheck", ({ skip }) => {
  const result = spawnSync("shellcheck", ["-"], { input: scripts[0], encoding: "utf8" });
  skip(result.error !== undefined, "shellcheck is not installed");

  expect({ status: result.status, findings: result.stdout }).toEqual({ status: 0, findings: "" });
});
